import gc
import os
from functools import partialmethod
from importlib.metadata import version

import pytest
from click.testing import CliRunner, Result
from hypothesis import HealthCheck, settings

from tests.support import python_path

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A Dask cluster lasts for the session, and would watch itself a hundred times a second.
os.environ |= {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "10s",
}

# As from click 8.2, a result has each stream apart, and both in `output`.
if version("click").startswith("8.1."):
    CliRunner.__init__ = partialmethod(CliRunner.__init__, mix_stderr=False)
    Result.output = property(lambda result: result.stdout + result.stderr)


@pytest.fixture(autouse=True, scope="session")
def quick_processes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", python_path(), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def store_path(tmp_path, monkeypatch):
    """Each test has its own default store, which child processes inherit."""
    path = tmp_path / "agentic.db"
    monkeypatch.setenv("AGENTIC_STORE", str(path))
    return path


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spares the garbage collector all that pandas, Dask and the agent frameworks import."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()

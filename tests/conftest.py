import gc
import os

import pytest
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

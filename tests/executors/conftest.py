import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from importlib import import_module
from multiprocessing import get_context

import pytest

from agentic.executors import ProcessExecutor
from tests.executors.work import SECRET


@pytest.fixture(scope="session")
def secret_set():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EXECUTOR_TEST_TOKEN", SECRET)
        yield


@pytest.fixture(scope="session")
def client(secret_set):
    (import_module if os.environ.get("CI") else pytest.importorskip)("distributed")
    from agentic.executors.dask import connected

    with connected(n_workers=2, threads_per_worker=1) as client:
        yield client


@pytest.fixture(scope="session")
def dask(client):
    from agentic.executors import DaskExecutor

    with DaskExecutor(client) as executor:
        yield executor


@pytest.fixture(scope="session")
def processes(secret_set):
    with ProcessExecutor(2) as executor:
        yield executor


@pytest.fixture(scope="session")
def thread_pool(secret_set):
    with ThreadPoolExecutor(2) as executor:
        yield executor


@pytest.fixture(scope="session")
def process_pool(secret_set):
    with ProcessPoolExecutor(2, get_context("spawn")) as executor:
        yield executor


@pytest.fixture(scope="session")
def threads(secret_set):
    return None


@pytest.fixture(params=["threads", "thread_pool", "process_pool", "processes", "dask"])
def executor(request):
    """Each has room for two tasks at once, except the default threads."""
    return request.getfixturevalue(request.param)

"""Python as it is on Windows, as far as Linux can imitate it. It has not been run there."""

from tests.support import run_script, script

SOURCE = """
import asyncio, concurrent.futures.process, importlib, os, pkgutil, signal, subprocess, sys
import multiprocessing, random, logging, uuid, click, rich.console, platform

for name in ("fcntl", "termios", "tty", "pwd", "grp", "resource"):
    sys.modules[name] = None
for name in ("register_at_fork", "fork", "uname", "killpg", "getuid", "geteuid", "O_NOFOLLOW"):
    delattr(os, name)
for name in ("pthread_sigmask", "siginterrupt", "SIGKILL"):
    delattr(signal, name)

import agentic
from agentic import *
from agentic.executors import ProcessExecutor
from agentic.stores import MemoryStore

# These are loaded only after the check, and Dask and MCP have their own ways to tell the system.
LATER = ("keeper", "file_locks", "dask", "__main__")

def import_all(package):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if not module.name.endswith(LATER) and ".integrations." not in module.name:
            imported = importlib.import_module(module.name)
            if module.ispkg:
                import_all(imported)

import_all(agentic)

async def double(n: int) -> int:
    return 2 * n

store, plan = MemoryStore(), Plan("p")
plan.add("pay", task(lambda n: n, approval=True), n=plan.add("double", double, n=2).output)
[request] = plan.run(store=store, run_id="r").requests
HumanInterventionPortal(store).approve(request.id)
assert asyncio.run(plan.arun(store=store, run_id="r")).outputs == {"double": 4, "pay": 4}

for attempt in (plan.run, ProcessExecutor):
    try:
        attempt()
    except AgenticError as error:
        print(error)
"""


def test_memory_works_and_the_rest_says_what_it_needs(tmp_path):
    done = run_script(script(tmp_path, SOURCE))
    assert done.returncode == 0, done.stderr
    store, executor = done.stdout.splitlines()
    assert store.startswith("a SQLite store needs Linux") and store.endswith("MemoryStore()")
    assert executor.startswith("ProcessExecutor needs Linux")

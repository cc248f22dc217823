"""Prefect, with a temporary server on loopback and results that persist.

Two things favour it: it does not sync its result files, and it reports tasks to the server in the
background, which the timing does not wait for.
"""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks._engines import Prepared, require_durable
from benchmarks._work import Chains, FanOut, Workflow, combine, increment, total
from benchmarks.harness import require, scratch_file

START_SECONDS = 120


@contextmanager
def running() -> Iterator[None]:
    """Prefect reads its settings when it is imported, so that must come after this."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/api"
    with scratch_file() as path:
        os.environ.update(
            PREFECT_HOME=str(path.parent),
            PREFECT_API_URL=url,
            PREFECT_SERVER_DATABASE_CONNECTION_URL=f"sqlite+aiosqlite:///{path}",
            PREFECT_RESULTS_PERSIST_BY_DEFAULT="true",
            PREFECT_LOGGING_LEVEL="ERROR",
            PREFECT_LOGGING_TO_API_ENABLED="false",
            PREFECT_UI_ENABLED="false",
        )
        command = [sys.executable, "-m", "uvicorn", "--factory", f"{__name__}_server:create_app"]
        options = ["--host", "127.0.0.1", "--port", str(port), "--log-level", "error"]
        with subprocess.Popen([*command, *options], stdin=subprocess.DEVNULL) as server:
            try:
                wait_for(server, url)
                yield
                from prefect.events.worker import EventsWorker

                EventsWorker.drain_all()
            finally:
                server.kill()


def wait_for(server: subprocess.Popen[bytes], url: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while True:
        with suppress(httpx.TransportError):
            httpx.get(f"{url}/health", trust_env=False).raise_for_status()
            return
        require(server.poll() is None and time.monotonic() < deadline, "Prefect's server to start")
        time.sleep(0.1)


def flow_of(body: Callable[[], object]) -> Callable[[], object]:
    from prefect import flow

    return flow(body)


def task_of(body: Callable[..., int]) -> Callable[..., int]:
    from prefect import task

    return task(body)


def checked(run: Callable[[], object]) -> Prepared:
    yield run
    report = Path(os.environ["PREFECT_HOME"], "durability.jsonl")
    require_durable(map(json.loads, report.read_text().splitlines()))


def chains(work: Chains, _: Path) -> Prepared:
    step = task_of(increment)

    @flow_of
    def count() -> int:
        n = 0
        for _ in range(work.length):
            n = step(n)
        return n

    return checked(lambda: [count() for _ in range(work.runs)])


def fan_out(work: FanOut, _: Path) -> Prepared:
    item, join = task_of(increment), task_of(total)

    @flow_of
    def run() -> int:
        return join(item.map(range(work.width)).result())

    return checked(run)


def workflow(work: Workflow, _: Path) -> Prepared:
    step = task_of(combine)

    @flow_of
    def run() -> list[int]:
        futures = []
        for number, parents in enumerate(work.parents):
            futures.append(step.submit(number, [futures[parent] for parent in parents]))
        return [future.result() for future in futures]

    return checked(run)


WAYS = {Chains: {"tasks": chains}, FanOut: {"map": fan_out}, Workflow: {"submit": workflow}}

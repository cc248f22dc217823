"""`DaskExecutor`: tasks on a Dask cluster, without Dask's own reruns.

Dask starts a task again when its worker or its result is lost. So each start first claims its
attempt, in a message that the scheduler relays to the driver, and only one claim is granted. A
driver that has died grants none.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast
from uuid import uuid4

from agentic.errors import AgenticError, InputError
from agentic.executors.connection import DriverConnection, perform
from agentic.executors.jobs import Job, JobExecutor
from agentic.extras import needs_extra
from agentic.tasks.failure import Failure

try:
    import dask.config
    import distributed
except ModuleNotFoundError as missing:
    raise AgenticError(needs_extra("DaskExecutor", "dask")) from missing

# Loading a task can kill each worker that tries it, before the task has started.
_MOST_OFFERS = 3
# On a worker: the connections of the tasks that run there.
_connections: dict[str, DriverConnection] = {}
_offered: dict[str, bytes] = {}


class DaskExecutor(JobExecutor):
    """Calls tasks' functions on a Dask cluster. The client stays the caller's to close."""

    def __init__(self, client: distributed.Client) -> None:
        if not isinstance(client, distributed.Client):
            raise InputError(
                f"DaskExecutor takes a distributed.Client, not a {type(client).__name__}; "
                "write DaskExecutor(Client(address))"
            )
        super().__init__()
        self._client = cast(Any, client)  # most of its methods have no types
        self._jobs: dict[str, Job] = {}
        self._topic = f"agentic-{uuid4().hex}"
        self._client.subscribe_topic(self._topic, self._hear)

    def _dispatch(self, job: Job, offer: int = 1) -> None:
        key = f"{job.name}-{uuid4().hex}"
        self._jobs[key] = job
        try:
            future = self._client.submit(
                _perform, job.payload, self._topic, key=key, pure=False, retries=0
            )
        except Exception as error:
            del self._jobs[key]
            job.lose(f"Dask refused it: {Failure.of(error)}")
        else:
            job.stop = future.release
            self._client.loop.add_callback(self._follow, job, future, offer)

    async def _follow(self, job: Job, future: Any, offer: int) -> None:
        try:
            job.finish(await future)
        except BaseException as error:
            # Dask also blames tasks that were only queued on the workers that died.
            may_go_again = offer < _MOST_OFFERS and not (job.has_started or job.done())
            if isinstance(error, distributed.KilledWorker) and may_go_again:
                self._dispatch(job, offer + 1)
            else:
                job.lose(f"Dask reported {Failure.of(error)}")
        finally:
            del self._jobs[future.key]
            future.release()

    def _hear(self, event: tuple[float, Any]) -> None:
        key, worker, id, message = event[1]
        if (job := self._jobs.get(key)) is not None:
            reply = partial(self._client.loop.add_callback, self._reply, job, worker, id)
            if message is None:
                self._client.loop.add_callback(self._fetch, job, worker, id, reply)
            else:
                job.hear(message, reply)

    async def _fetch(self, job: Job, worker: str, id: str, reply: Any) -> None:
        try:
            found = await self._client.run(_collect, id, workers=[worker])
            await asyncio.to_thread(job.hear, found[worker], reply)
        except Exception:
            job.abandon()

    async def _reply(self, job: Job, worker: str, id: str, message: bytes) -> None:
        try:
            await self._client.run(_deliver, id, message, workers=[worker])
        except Exception:
            job.abandon()

    def _close(self, wait: bool) -> None:
        if self._client.status == "running":
            self._client.unsubscribe_topic(self._topic)


def _perform(payload: bytes, topic: str) -> bytes:
    worker, id = distributed.get_worker(), uuid4().hex
    key = worker.get_current_task()
    task = worker.state.tasks[key]

    def send(message: bytes | None) -> None:
        worker.log_event(topic, (key, worker.address, id, message))

    def offer(message: bytes) -> None:
        # The scheduler keeps a log of events, so the driver fetches this one itself.
        _offered[id] = message
        send(None)

    _connections[id] = DriverConnection(
        send,
        # So it is once the driver has released the task, or has died.
        is_dropped=lambda: task.state not in ("executing", "long-running", "resumed"),
        send_bulk=offer,
    )
    try:
        return perform(payload, _connections[id])
    finally:
        del _connections[id]
        _offered.pop(id, None)


def _collect(id: str) -> bytes:
    return _offered.pop(id)


def _deliver(id: str, message: bytes) -> None:
    if (driver := _connections.get(id)) is not None:
        driver.hear(message)


@contextmanager
def connected(address: str | None = None, **cluster_options: Any) -> Iterator[distributed.Client]:
    """A client of that scheduler, or of a new cluster that listens on loopback alone."""
    library: Any = distributed
    if address is not None:
        try:
            client = library.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        with client:
            yield client
        return
    with (
        # Dask's workers are daemons by default, in which a task cannot use `multiprocessing`.
        dask.config.set({"distributed.worker.daemon": False}),
        library.LocalCluster(
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            # Out of reach of the terminal's Ctrl-C, which is the driver's to handle.
            preload=["import os; os.setpgid(0, 0)"],
            **cluster_options,
        ) as cluster,
        library.Client(cluster, set_as_default=False) as client,
    ):
        yield client

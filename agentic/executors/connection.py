"""The far end of a job: it runs the work, and talks to the driver meanwhile."""

from __future__ import annotations

import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from agentic.errors import AgenticError
from agentic.executors.call import CallOutcome, FunctionCall
from agentic.executors.loop import shared_loop
from agentic.executors.packing import pack, pack_error
from agentic.executors.remote import NotStarted, RemoteLink
from agentic.files.run_files import RunFiles
from agentic.tasks.failure import Failure

# The messages that get no reply.
UNANSWERED = ("tell", "log")
_POLL_SECONDS = 0.05


class DriverConnection:
    """`send` takes a message to the driver's `Job.hear`; what comes back goes to `hear`.

    `send_bulk` does the same for questions about files, which may be large and slow to answer.
    """

    def __init__(
        self,
        send: Callable[[bytes], None],
        is_dropped: Callable[[], bool] = lambda: False,
        send_bulk: Callable[[bytes], None] | None = None,
    ) -> None:
        self.is_cancelled = False
        self._send = send
        self._send_bulk = send_bulk or send
        self._is_dropped = is_dropped
        self._is_closed = False
        self._is_heard = True
        self._replies: SimpleQueue[Any] = SimpleQueue()
        self._asking = threading.Lock()
        self._sending = threading.Lock()

    @property
    def is_abandoned(self) -> bool:
        return self._is_closed or self._is_dropped()

    def hear(self, message: bytes) -> None:
        kind, value = pickle.loads(message)
        if kind == "cancelled":
            self.is_cancelled = True
        else:
            self._replies.put(value)

    def tell(self, *message: Any) -> None:
        with self._sending:
            if not self.is_abandoned:
                (self._send_bulk if message[0] == "files" else self._send)(pack(message))
                self._is_heard &= message[0] not in UNANSWERED

    def ask(self, *message: Any) -> Any:
        with self._asking:
            self.tell(*message)
            while not self.is_abandoned:
                with suppress(Empty):
                    if isinstance(reply := self._replies.get(timeout=_POLL_SECONDS), Exception):
                        raise reply
                    return reply
        raise AgenticError("the run has given up on this attempt")

    def wait_until_heard(self) -> None:
        """The result may take another way than what was told, and must not overtake it."""
        if not self._is_heard:
            with suppress(AgenticError):
                self.ask("heard")

    def close(self) -> None:
        """A thread that the task left behind must not speak for the next task."""
        with self._sending:
            self._is_closed = True


def perform(payload: bytes, driver: DriverConnection) -> bytes:
    """Load the work, get the driver's leave to start, and run it. It never raises."""
    try:
        work = load(payload)
        driver.ask("start")
        value = _attempt(work, driver) if isinstance(work, FunctionCall) else work()
        driver.wait_until_heard()
        return pack((value, None))
    except BaseException as error:
        message = Failure.of(error).message
        return pack((message, pack_error(error, message)))
    finally:
        driver.close()


def load(payload: bytes) -> Any:
    try:
        work = pickle.loads(payload)
        if isinstance(work, FunctionCall):
            work.function.hints  # noqa: B018 (its imports are no part of the timeout)
    except BaseException as error:
        raise NotStarted(
            f"the executor's process cannot load the task: {Failure.of(error)}. Its modules must "
            "be importable there; on Dask, install them on the workers or use client.upload_file"
        ) from None
    return work


def _attempt(call: FunctionCall, driver: DriverConnection) -> CallOutcome:
    if call.context is not None and isinstance(link := call.context._link, RemoteLink):
        link.driver = driver
    call.files = RunFiles(partial(driver.ask, "files"))
    call.log.send = partial(driver.tell, "log")
    given = None if call.function.hints.is_async else call.begin()
    if isinstance(given, CallOutcome):
        return given
    import asyncio

    async def unless_abandoned() -> CallOutcome:
        running = asyncio.ensure_future(call.arun(given))
        while not (running.done() or driver.is_abandoned):
            await asyncio.wait([running], timeout=_POLL_SECONDS)
        running.cancel()
        return await running

    outcome: CallOutcome = shared_loop().resolve(unless_abandoned())
    return outcome

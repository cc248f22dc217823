"""One call of a task's function, on any executor, followed until it really ends."""

from __future__ import annotations

import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from agentic.executors.call import CallOutcome, Fault, FunctionCall
from agentic.executors.loop import EventLoop
from agentic.executors.remote import NotStarted
from agentic.executors.threads import Threads

if TYPE_CHECKING:
    import asyncio


class Execution:
    # No more will be heard of it. With no outcome, it was cut off or stopped.
    is_over = False
    outcome: CallOutcome | None = None
    # It is over, yet its function may go on somewhere.
    is_lost = False
    # Abandoning it sends a cancel, after which it needs a moment to clean up.
    is_on_loop = False
    # By `time.monotonic`, from when it really starts.
    began: float | None = None

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callbacks: list[Callable[[], object]] = []

    def then(self, callback: Callable[[], object]) -> None:
        """Call this once it is over, on whichever thread finds that."""
        with self._lock:
            if not self.is_over:
                self._callbacks.append(callback)
                return
        callback()

    def _end(self, outcome: CallOutcome | None) -> None:
        with self._lock:
            if self.is_over:
                return
            self.outcome, self.is_over = outcome, True
        callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            callback()

    def look(self) -> None:
        """Set `began`, where only asking tells."""

    def withdraw(self) -> bool:
        """Keep it from starting. False if it has."""
        raise NotImplementedError

    def abandon(self) -> None:
        """Stop it, as far as its executor can."""
        raise NotImplementedError

    def warn(self) -> None:
        """Make `Context.cancelled` true in another process."""


class Here(Execution):
    """In this process: a function on a thread, and whatever it gives to await on the loop."""

    _task: asyncio.Task[CallOutcome] | None = None
    _is_abandoned = False

    def __init__(self, call: FunctionCall, variables: Context, loop: EventLoop) -> None:
        super().__init__()
        self._call = call
        self._variables = variables
        self._loop = loop

    def start(self, threads: Threads, pool: Executor | None) -> None:
        if self._call.function.hints.is_async:
            self._begin()
            self._go_on_loop(None)
        elif pool is None:
            threads.submit(self._on_thread)
        else:
            pool.submit(self._on_thread).add_done_callback(self._left_pool)

    def _begin(self) -> bool:
        with self._lock:
            self.began = None if self._is_abandoned else time.monotonic()
        return self.began is not None

    def _on_thread(self) -> None:
        if not self._begin():
            return
        given = self._variables.run(self._call.begin)
        if isinstance(given, CallOutcome):
            self._end(given)
            return
        try:
            self._go_on_loop(given)
        except RuntimeError as closed:
            self._end(CallOutcome.of_error(Fault.UNKNOWN, closed))

    def _left_pool(self, future: Future[None]) -> None:
        if future.cancelled():
            self._end(
                CallOutcome.of_error(Fault.INPUT, NotStarted("its thread pool was shut down"))
            )

    def _go_on_loop(self, awaitable: Awaitable[Any] | None) -> None:
        self.is_on_loop = True
        self._loop.call_soon(partial(self._on_loop, awaitable))

    def _on_loop(self, awaitable: Awaitable[Any] | None) -> None:
        import asyncio

        if self._is_abandoned:
            getattr(awaitable, "close", lambda: None)()
            self._end(None)
            return
        self._task = asyncio.create_task(self._call.arun(awaitable), context=self._variables)
        self._task.add_done_callback(self._left_loop)

    def _left_loop(self, task: asyncio.Task[CallOutcome]) -> None:
        outcome = None if task.cancelled() else task.result()
        # A cancel ends the wait for a thread, or for a shielded task, and not their work.
        self.is_lost = self._is_abandoned and outcome is not None and outcome.fault is not None
        self._end(outcome)

    def withdraw(self) -> bool:
        with self._lock:
            if self.began is not None:
                return False
            self._is_abandoned = True
        self._end(None)
        return True

    def abandon(self) -> None:
        if self.withdraw() or self._is_abandoned:
            return
        self._is_abandoned = True
        if self.is_on_loop:
            with suppress(RuntimeError):  # The caller's loop has closed.
                self._loop.call_soon(lambda: self._task and self._task.cancel())


class Elsewhere(Execution):
    """On an executor whose future stands for it."""

    def __init__(self, future: Future[CallOutcome], is_killable: bool) -> None:
        super().__init__()
        self._future = future
        self._is_killable = is_killable
        future.add_done_callback(self._done)

    def _done(self, future: Future[CallOutcome]) -> None:
        error = NotStarted("it was withdrawn") if future.cancelled() else future.exception()
        if error is None:
            self._end(future.result())
        elif isinstance(error, NotStarted):
            self._end(CallOutcome.of_error(Fault.INPUT, error))
        else:
            self.is_lost = not self._is_killable
            is_cut_off = isinstance(error, BrokenExecutor)
            self._end(None if is_cut_off else CallOutcome.of_error(Fault.UNKNOWN, error))

    def look(self) -> None:
        if self.began is None and self._future.running():
            self.began = time.monotonic()

    def withdraw(self) -> bool:
        return self._future.cancel()

    def abandon(self) -> None:
        getattr(self._future, "abandon", self._future.cancel)()

    def warn(self) -> None:
        getattr(self._future, "warn", lambda: None)()


def ends_with_process(executor: Executor | None) -> bool:
    """Whether the executor's functions stop when this process does, or when it loses them."""
    if executor is None or isinstance(executor, ThreadPoolExecutor):
        return True
    from concurrent.futures import ProcessPoolExecutor

    from agentic.executors.processes import ProcessExecutor

    return isinstance(executor, ProcessPoolExecutor | ProcessExecutor)


def execute(
    call: FunctionCall,
    variables: Context,
    executor: Executor | None,
    threads: Threads,
    loop: EventLoop,
) -> Execution:
    try:
        if executor is not None and not isinstance(executor, ThreadPoolExecutor):
            return Elsewhere(_send_away(executor, call), ends_with_process(executor))
        here = Here(call, variables, loop)
        here.start(threads, executor)
        return here
    except (RuntimeError, NotStarted) as refusal:
        refused = Execution()
        refused._end(CallOutcome.of_error(Fault.INPUT, refusal))
        return refused


def _send_away(executor: Executor, call: FunctionCall) -> Future[CallOutcome]:
    from concurrent.futures import ProcessPoolExecutor

    from agentic.executors.file_socket import offer
    from agentic.executors.jobs import JobExecutor
    from agentic.executors.pool import PoolJob

    if isinstance(executor, JobExecutor):
        return executor.submit_call(call)
    call = replace(call, files=call.files and offer(call.files))
    if isinstance(executor, ProcessPoolExecutor):
        return PoolJob(executor, call, call.guards.once)
    return executor.submit(call.run)

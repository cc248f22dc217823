"""The driver's end of work in another process, and what our executors share."""

from __future__ import annotations

import pickle
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import BrokenExecutor, Executor, Future, InvalidStateError
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, ParamSpec, TypeVar

from agentic.errors import AgenticError
from agentic.executors.call import FunctionCall
from agentic.executors.connection import UNANSWERED
from agentic.executors.packing import pack, unpack_error
from agentic.executors.remote import NotStarted, RemoteLink
from agentic.files.run_files import RunFiles
from agentic.tasks.context import RunLink
from agentic.tasks.failure import Failure

P = ParamSpec("P")
R = TypeVar("R")


class ProcessLost(AgenticError, BrokenExecutor):
    """The work had started, and its process ended before a result came."""


def payload_of(work: Any, name: str) -> bytes:
    try:
        return pack(work)
    except Exception as error:
        raise NotStarted(
            f"{name} cannot be sent to another process: {Failure.of(error)}. Open locks, files and "
            "connections inside the task, or define it at the top level of an importable module"
        ) from None


class Job(Future[Any]):
    """It is `running` from the moment that it gives the far end leave to start, which is once."""

    def __init__(
        self, work: Any, name: str, link: RunLink | None = None, files: RunFiles | None = None
    ) -> None:
        super().__init__()
        self.name = name
        self.payload = payload_of(work, name)
        self.has_started = False
        # Ends the work where it runs. The executor sets it.
        self.stop: Callable[[], None] = lambda: None
        self._link = link
        self._files = files
        self._log = work.log if isinstance(work, FunctionCall) else None
        self._send: Callable[[bytes], None] = lambda message: None
        self._lock = threading.RLock()

    def hear(self, message: bytes, reply: Callable[[bytes], None]) -> None:
        name, *args = pickle.loads(message)
        own = {"start": partial(self._start, reply), "files": self._files and self._files.ask}
        own["heard"], own["log"] = lambda: None, self._log.add if self._log else None
        answer = own.get(name) or getattr(self._link, name)
        try:
            value: Any = answer(*args)
        except Exception as error:
            value = error
        if name not in UNANSWERED:
            reply(pack(("reply", value)))

    def _start(self, send: Callable[[bytes], None]) -> None:
        with self._lock:
            if self.has_started:
                self.lose("its worker was lost")
            if self.done() or not self.set_running_or_notify_cancel():
                raise NotStarted("the driver refused this start")
            self.has_started, self._send = True, send

    def finish(self, result: bytes) -> None:
        try:
            value, error_forms = pickle.loads(result)
        except Exception as error:
            self._fail(error)
            return
        if error_forms is not None:
            self._fail(unpack_error(error_forms, value))
            return
        with suppress(InvalidStateError):
            self.set_result(value)

    def lose(self, why: str) -> None:
        """No result will come."""
        with self._lock:
            if self.has_started:
                self._fail(ProcessLost(f"{self.name} was cut off: {why}"))
            else:
                self._fail(NotStarted(f"{self.name} never started: {why}"))

    def _fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self.set_exception(error)

    def warn(self) -> None:
        """Make `Context.cancelled` true."""
        if self.running():
            self._send(pack(("cancelled", None)))

    def abandon(self) -> None:
        if not self.done():
            self.lose("it was given up")
            self.stop()

    def cancel(self) -> bool:
        with self._lock:
            if self.cancelled() or not super().cancel():
                return self.cancelled()
            self.set_running_or_notify_cancel()  # wakes those who wait for it
        self.stop()
        return True


class JobExecutor(Executor, ABC):
    def __init__(self) -> None:
        self._open: set[Job] = set()
        self._is_shut = False
        self._lock = threading.RLock()

    def submit(self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        """Schedule `fn(*args, **kwargs)`, as any `concurrent.futures.Executor` does."""
        return self._accept(Job(partial(fn, *args, **kwargs), getattr(fn, "__name__", "call")))

    def submit_call(self, call: FunctionCall) -> Job:
        """Internal: schedule a task's attempt."""
        if call.context is None:
            return self._accept(
                Job(replace(call, files=None), call.function.name, None, call.files)
            )
        link, context = call.context._link, copy(call.context)
        context._link = RemoteLink(list(map(str, link.resources)))
        sent = replace(call, context=context, files=None)
        return self._accept(Job(sent, call.function.name, link, call.files))

    def _accept(self, job: Job) -> Job:
        with self._lock:
            if self._is_shut:
                raise NotStarted("the executor is shut down; run the plan inside its `with` block")
            self._open.add(job)
            job.add_done_callback(lambda _: self._forget(job))
            self._dispatch(job)
        return job

    def _forget(self, job: Job) -> None:
        self._open.discard(job)
        if self._is_shut and not self._open:
            self._close(wait=False)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more work, and close. With `wait`, first let the open calls end."""
        with self._lock:
            self._is_shut = True
        jobs = self._open.copy()
        for job in jobs if cancel_futures else ():
            job.cancel()
        if wait:
            futures.wait(jobs)
        if wait or not self._open:
            self._close(wait)

    @abstractmethod
    def _dispatch(self, job: Job) -> None: ...

    @abstractmethod
    def _close(self, wait: bool) -> None:
        """Called once no job is left, perhaps more than once."""

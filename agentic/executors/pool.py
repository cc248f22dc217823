"""A task on the standard library's process pool, which calls work running while it is queued."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError, ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from agentic.executors.call import CallOutcome, Fault, FunctionCall
from agentic.executors.connection import load
from agentic.executors.jobs import payload_of
from agentic.executors.remote import NotStarted
from agentic.posix import IS_POSIX, at_fork, require_posix
from agentic.tasks.failure import Failure

if IS_POSIX:
    import fcntl

    from agentic.executors.file_locks import LockFile

_WATCH_SECONDS = 0.02


class _DriverLock:
    """A file that this process keeps locked, so that a pool's processes can tell when it has died.

    All `once` tasks share it: one each would pass the limit on open files in a wide fan-out.
    """

    def __init__(self) -> None:
        self.start_afresh()
        at_fork(after_in_child=self.start_afresh)

    def start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0

    @contextmanager
    def held(self) -> Iterator[Path]:
        with self._lock:
            if not self._holders:
                self._file = LockFile(_new_file("agentic-driver-"))
                self._file.lock()
            self._holders += 1
            file = self._file
        try:
            yield Path(file.path)
        finally:
            with self._lock:
                # In a forked child the file is closed, and still the parent's.
                if file.descriptor >= 0:
                    self._holders -= 1
                    if not self._holders:
                        _take(Path(file.path))
                        file.close()


_driver_lock = _DriverLock()


class PoolJob(Future[CallOutcome]):
    """An empty file is its ticket. Whoever removes it decides whether the task starts."""

    def __init__(self, pool: ProcessPoolExecutor, call: FunctionCall, is_once: bool) -> None:
        super().__init__()
        if is_once:
            require_posix("a once task on a process pool", "or threads", NotStarted)
        payload = payload_of(call, call.function.name)
        self._ticket = _new_file("agentic-ticket-")
        self._held = ExitStack()
        try:
            if is_once:
                lock_path = self._held.enter_context(_driver_lock.held())
                self._queued = pool.submit(_perform_once, payload, self._ticket, lock_path)
            else:
                self._queued = pool.submit(_perform, payload, self._ticket)
        except BaseException:
            self._ticket.unlink()
            self._held.close()
            raise
        self._queued.add_done_callback(self._finish)

    def _finish(self, queued: Future[CallOutcome]) -> None:
        never_started = _take(self._ticket)
        self._held.close()
        with suppress(InvalidStateError):
            try:
                self.set_result(queued.result())
            except BaseException as error:
                refusal = NotStarted(f"the pool never started it: {Failure.of(error)}")
                self.set_exception(refusal if never_started else error)

    def running(self) -> bool:
        return not self.done() and not self._ticket.exists()

    def cancel(self) -> bool:
        if is_withdrawn := _take(self._ticket):
            super().cancel()
            self._queued.cancel()
        return is_withdrawn


def _new_file(prefix: str) -> Path:
    descriptor, path = tempfile.mkstemp(prefix=prefix)
    os.close(descriptor)
    return Path(path)


def _take(ticket: Path) -> bool:
    try:
        ticket.unlink()
    except FileNotFoundError:
        return False
    return True


def _perform_once(payload: bytes, ticket: Path, lock_path: Path) -> CallOutcome:
    """It must not go on without its driver, since a person may by then have retried it."""

    def exit_if_orphaned() -> None:
        if file is None or file.lock(fcntl.LOCK_SH | fcntl.LOCK_NB):
            _take(ticket)
            _take(lock_path)
            os._exit(1)

    def watch() -> None:
        while not is_over.wait(_WATCH_SECONDS):
            exit_if_orphaned()

    file, is_over = None, threading.Event()
    with suppress(FileNotFoundError):
        file = LockFile(lock_path, os.O_RDONLY)
    exit_if_orphaned()
    assert file is not None
    watcher = threading.Thread(target=watch, name="agentic-driver-watch", daemon=True)
    with closing(file):
        watcher.start()
        try:
            return _perform(payload, ticket)
        finally:
            # The driver lets go once it has the result, which a last look would take for death.
            is_over.set()
            watcher.join()


def _perform(payload: bytes, ticket: Path) -> CallOutcome:
    try:
        call: FunctionCall = load(payload)
        if not _take(ticket):
            raise NotStarted("the task was withdrawn from the pool's queue")
    except NotStarted as refusal:
        return CallOutcome.of_error(Fault.INPUT, refusal)
    return call.run()

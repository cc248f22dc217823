"""A task on the standard library's process pool, which calls work running while it is queued."""

from __future__ import annotations

import os
import tempfile
from concurrent.futures import Future, InvalidStateError, ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

from agentic.executors.call import Call, Fault, Outcome
from agentic.executors.jobs import payload_of
from agentic.executors.line import load
from agentic.executors.remote import NotStarted
from agentic.tasks.failure import Failure


class PoolJob(Future[Outcome]):
    """An empty file is its ticket. Whoever removes it decides whether the task starts."""

    def __init__(self, pool: ProcessPoolExecutor, call: Call) -> None:
        super().__init__()
        payload = payload_of(call, call.function.name)
        descriptor, path = tempfile.mkstemp(prefix="agentic-ticket-")
        os.close(descriptor)
        self._ticket = Path(path)
        try:
            self._queued = pool.submit(_perform, payload, self._ticket)
        except BaseException:
            self._ticket.unlink()
            raise
        self._queued.add_done_callback(self._finish)

    def _finish(self, queued: Future[Outcome]) -> None:
        never_started = _take(self._ticket)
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


def _take(ticket: Path) -> bool:
    try:
        ticket.unlink()
    except FileNotFoundError:
        return False
    return True


def _perform(payload: bytes, ticket: Path) -> Outcome:
    try:
        call: Call = load(payload)
        if not _take(ticket):
            raise NotStarted("the task was withdrawn from the pool's queue")
    except NotStarted as refusal:
        return Outcome.of_error(Fault.INPUT, refusal)
    return call.run()

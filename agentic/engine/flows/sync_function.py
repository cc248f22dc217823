"""A sync flow's function: it has a thread, which blocks on each call."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from typing import Any, NoReturn

from agentic.engine.flows.ending import Ending
from agentic.engine.flows.function import Dropped, Function, MadeCall
from agentic.tasks.calls import Wanted

# A function that catches so many of them, and goes on, will never unwind.
_MOST_DROPS = 100


class SyncCall(MadeCall):
    _function: SyncFunction
    # `flow.first` has named it, so the function knows that it has ended.
    has_won = False

    def result(self) -> Any:
        self._function.wait_for([self])
        return self._take()

    def cancel(self) -> bool:
        # Whether it has ended by now would differ on replay, so that does not count.
        if is_cancelling := not (self.is_heard or self.has_won):
            self._function.cancel(self)
        return is_cancelling


class SyncFunction(Function):
    _waiting_for: Sequence[MadeCall] = ()
    _drops = 0

    def begin(self) -> None:
        self._changed = threading.Condition()
        self._functions.threads.submit(lambda: self._variables.run(self._run))

    def _run(self) -> None:
        with self._guarded():
            self._finish(self._call_it)

    def deliver(self, endings: list[Ending]) -> None:
        with self._changed:
            for ending in endings:
                self._open.pop(ending.call.id).end(ending)
            self._changed.notify()

    def busy_for(self) -> float:
        waiting_for = self._waiting_for
        return 0 if waiting_for and self._earliest(waiting_for) is None else math.inf

    def drop(self) -> None:
        with self._changed:
            self.is_live = False
            self._changed.notify()

    def _new_call(self) -> MadeCall:
        return SyncCall()

    def _matched(self, call: MadeCall, ending: Ending, has_begun: bool) -> None:
        self._open.pop(call.id).end(ending)

    def _unwind(self) -> NoReturn:
        self._drops += 1
        if self._drops > _MOST_DROPS and threading.get_ident() == self._thread:
            threading.Event().wait()
        raise Dropped

    def call(self, wanted: Wanted) -> Any:
        return self.start(wanted).result()

    def first(self, calls: Sequence[Any]) -> Any:
        winner = self.wait_for(calls)
        winner.has_won = True
        return winner

    def wait_for(self, calls: Sequence[MadeCall]) -> Any:
        """The first of them to end."""
        with self._changed:
            while self.is_live and (first := self._earliest(calls)) is None:
                if not self._waiting_for:
                    self._waiting_for = calls
                    self._functions.mailbox.wake()
                self._changed.wait()
            self._waiting_for = ()
        if not self.is_live:
            self._unwind()
        return first

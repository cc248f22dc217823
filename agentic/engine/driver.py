"""`Driver`: one loop that serves any number of runs, and meets their needs together."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from heapq import heappop, heappush
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from agentic.engine import claims, commits
from agentic.engine.needs import Mailbox, Need, Needs, ReleaseClaim, TakeClaim, Wait
from agentic.journal.writer import Journal, Turn
from agentic.stores import StoreProtocol

POLL_SECONDS = 0.1
# More runs than this are polled less often, so that polling keeps to a small share of the time.
_POLLED_AT_FULL_RATE = 2_000
# New runs fill a pass up to the first number, and at least the second get in. Under a flood, those
# that have begun then finish first, and fewer are in memory at a time.
_FULL_PASS, _FEWEST_ADMITTED = 256, 8

N = TypeVar("N")
T = TypeVar("T")
# Gets a run's result, or its error.
Done = Callable[[Any, BaseException | None], None]


class Driven:
    """A run as its driver sees it. It goes on in the context variables of whoever made this."""

    is_waiting = False
    # It was woken while it was not waiting, so its next wait is over at once.
    is_woken = False
    # Its wait has ended, and it is about to look at all that has happened.
    is_about_to_look = False
    wake_at = math.inf
    journal: Journal | None = None

    def __init__(self, needs: Needs[Any], mailbox: Mailbox, done: Done) -> None:
        self.mailbox = mailbox
        self._needs = needs
        self._done = done
        self._variables = copy_context()

    def advance(self, value: Any, error: BaseException | None) -> Need | None:
        """Run it up to its next need. None once it has ended."""
        try:
            if error is None:
                return self._variables.run(self._needs.send, value)
            return self._variables.run(self._needs.throw, error)
        except StopIteration as stop:
            self._end(stop.value, None)
        except BaseException as raised:
            self._end(None, raised)
        return None

    def _end(self, result: Any, error: BaseException | None) -> None:
        # First, since whoever hears of the end may hand the mailbox to a driver again.
        self.mailbox.wake = lambda: None
        self._done(result, error)


class Driver:
    def __init__(self) -> None:
        # What other threads want done on the one that serves.
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._new: deque[Driven] = deque()
        self._runs: set[Driven] = set()
        self._ready: deque[tuple[Driven, Any, BaseException | None]] = deque()
        self._claiming: dict[Driven, TakeClaim] = {}
        self._committing: dict[Driven, Turn] = {}
        self._releasing: dict[Driven, ReleaseClaim] = {}
        self._timers: list[tuple[float, int, Driven]] = []
        self._arrivals = count()
        self._poll_at = time.monotonic() + POLL_SECONDS

    def add(self, run: Driven) -> None:
        """From any thread."""
        run.mailbox.wake = partial(self._inbox.put, partial(self._wake, run))
        self._inbox.put(partial(self._new.append, run))

    def _admit(self) -> None:
        room = max(_FULL_PASS - len(self._ready), _FEWEST_ADMITTED)
        for _ in range(min(room, len(self._new))):
            self._runs.add(run := self._new.popleft())
            self._ready.append((run, None, None))

    def serve(self) -> bool:
        """Until no run is left. False if another thread has taken over."""
        while self._runs or self._new or not self._inbox.empty():
            self._read_inbox()
            if self._new:
                self._admit()
            # Only those that are ready now, so that none can put off the others' commit.
            for _ in range(len(self._ready)):
                run, value, error = self._ready.popleft()
                run.is_about_to_look = False
                if not self._advance(run, value, error):
                    return False
            if time.monotonic() >= self._poll_at:
                self._poll()
            if self._committing:
                self._commit()
            if self._releasing:
                self._release()
            if self._claiming:
                self._claim()
        return True

    def _advance(self, run: Driven, value: Any, error: BaseException | None) -> bool:
        self._note(run, run.advance(value, error))
        return True

    def _note(self, run: Driven, need: Need | None) -> None:
        if isinstance(need, Turn):
            self._committing[run] = need
        elif isinstance(need, Wait):
            self._wait(run, need)
        elif isinstance(need, TakeClaim):
            self._claiming[run] = need
        elif isinstance(need, ReleaseClaim):
            run.journal, self._releasing[run] = None, need
        elif need is None:
            self._runs.remove(run)
        else:
            need.add_done_callback(lambda done: self._inbox.put(partial(self._resume, run, done)))

    def _resume(self, run: Driven, future: Future[Any]) -> None:
        try:
            self._ready.append((run, future.result(), None))
        except BaseException as error:
            self._ready.append((run, None, error))

    # Waiting

    def _wait(self, run: Driven, need: Wait) -> None:
        run.is_waiting, run.journal = True, need.journal
        if run.is_woken or need.seconds <= 0:
            self._wake(run)
        elif need.seconds < math.inf:
            run.wake_at = time.monotonic() + need.seconds
            heappush(self._timers, (run.wake_at, next(self._arrivals), run))

    def _wake(self, run: Driven, error: BaseException | None = None) -> None:
        run.is_woken = not (run.is_waiting or run.is_about_to_look)
        if run.is_waiting:
            run.is_waiting, run.is_about_to_look, run.wake_at = False, True, math.inf
            self._ready.append((run, None, error))

    def _read_inbox(self) -> None:
        inbox, timers = self._inbox, self._timers
        if not (self._ready or self._new) and inbox.empty():
            until = min(self._poll_at, timers[0][0]) if timers else self._poll_at
            with suppress(Empty):
                inbox.get(timeout=max(0, until - time.monotonic()))()
        for _ in range(inbox.qsize()):
            inbox.get()()
        # A timer whose wait ended early stays in the heap until it is first.
        while timers and (timers[0][2].wake_at != timers[0][0] or timers[0][0] <= time.monotonic()):
            at, _, run = heappop(timers)
            if run.wake_at == at:
                self._wake(run)

    # The store, for many runs at a time

    def _poll(self) -> None:
        """A run that is about to commit will read its news anyway."""
        pause = POLL_SECONDS * max(1, len(self._runs) / _POLLED_AT_FULL_RATE)
        self._poll_at = time.monotonic() + pause
        polled = {r: r.journal for r in self._runs if r.journal and r not in self._committing}
        for store, journals in _by_store(polled, lambda journal: journal.store):
            try:
                seqs = store.last_seqs([journal.state.run_id for journal in journals.values()])
            except Exception as error:
                for run in journals:
                    self._wake(run, error)
                continue
            for (run, journal), seq in zip(journals.items(), seqs, strict=True):
                if seq != journal.seq:
                    journal.has_news = True
                    self._wake(run)

    def _commit(self) -> None:
        committing, self._committing = self._committing, {}
        for store, turns in _by_store(committing, lambda turn: turn.journal.store):
            commits.commit(store, [*turns.values()])
            self._ready += [(run, None, turn.error) for run, turn in turns.items()]

    def _claim(self) -> None:
        claiming, self._claiming = self._claiming, {}
        for store, needs in _by_store(claiming, lambda need: need.store):
            claims.take(store, [*needs.values()])
            self._ready += [(run, need.claim, need.error) for run, need in needs.items()]

    def _release(self) -> None:
        releasing, self._releasing = self._releasing, {}
        for store, needs in _by_store(releasing, lambda need: need.store):
            claims.release(store, [*needs.values()])
            self._ready += [(run, None, need.error) for run, need in needs.items()]


def _by_store(
    needs: dict[Driven, N], store_of: Callable[[N], StoreProtocol]
) -> list[tuple[StoreProtocol, dict[Driven, N]]]:
    grouped: dict[StoreProtocol, dict[Driven, N]] = {}
    for run, need in needs.items():
        grouped.setdefault(store_of(need), {})[run] = need
    return list(grouped.items())


def drive_here(needs: Needs[T], mailbox: Mailbox) -> T:
    """For a caller that waits anyway: its own thread serves, which observers may rely on."""
    ended: list[Any] = []
    driver = Driver()
    driver.add(run := Driven(needs, mailbox, lambda *end: ended.extend(end)))
    while not ended:
        try:
            driver.serve()
        except BaseException as interrupt:
            # A signal handler has raised. The run must still give back what it holds.
            driver = Driver()
            driver._runs.add(run)
            driver._ready.append((run, None, interrupt))
    if ended[1] is not None:
        raise ended.pop()
    result: T = ended[0]
    return result

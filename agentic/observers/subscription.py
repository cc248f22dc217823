"""`Subscription`: the stored events of all runs, from a cursor that the store keeps."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple, Self

from agentic import strict_json
from agentic.arguments import LONGEST_NAME, is_name
from agentic.durations import Seconds, as_seconds, is_seconds
from agentic.engine.observers import update_of
from agentic.engine.verification import VerificationHub
from agentic.errors import AgenticError, InputError, PlanError
from agentic.executors.loop import EventLoop
from agentic.journal import names
from agentic.journal.events import RunChanged, arguments, events_of
from agentic.journal.result import RunResult
from agentic.observers.replays import Place, Replays
from agentic.stores import Claim, Record, StoreLike, open_store
from agentic.tasks.guards import Guards, under
from agentic.tasks.task import Task

logger = logging.getLogger("agentic")

_BATCH = 200
# With a slow observer the cursor is saved this often, so that a crash repeats little.
_SAVE_SECONDS = 0.2


class DeliveryError(AgenticError):
    """An event cannot be delivered for now. `retry_after` is the least wait, in seconds."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """The least wait before the next try, in seconds."""


class _Cursor(NamedTuple):
    feed: str | None = None
    # The cursor that follows the next record, if only its first `events` have been delivered.
    partly: str | None = None
    events: int = 0


class Subscription:
    """Delivers each stored event at least once. A new name starts at the oldest in the store."""

    def __init__(self, store: StoreLike, name: str, observer: Any) -> None:
        if not is_name(name):
            raise InputError(f"a subscription's name is 1 to {LONGEST_NAME} printable characters")
        if isinstance(observer, VerificationHub):
            raise PlanError("a VerificationHub cannot check stored events; pass it to plan.run")
        self.name = name
        """The name under which the store keeps its place."""
        self._observer = observer
        self._update = update_of(observer)
        self.store = open_store(store)
        """The store that it reads."""
        self._owns_store = self.store is not store
        # Claims go by run id, and no run id holds a tab.
        self._key = f"subscription\t{name}"
        self._replays = Replays(self.store)
        self._cursor = self._saved = _Cursor()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    def close(self) -> None:
        """Close the store, unless it is the caller's own object."""
        if self._owns_store:
            self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def poll(self) -> int:
        """Deliver what is new, and give how many events. 0 while another poller has the name."""
        if not self.store.feed(self._stored_cursor().feed, 1):
            return 0
        if (claim := self.store.claim(self._key)) is None:
            return 0
        try:
            self._cursor = self._saved = self._stored_cursor()
            self._replays.distrust()
            with closing(EventLoop()) as loop:
                try:
                    return self._deliver(claim, loop)
                finally:
                    self._save(claim, loop)
        finally:
            claim.release()

    def follow(
        self,
        stop: threading.Event | None = None,
        interval: Seconds = 0.2,
        longest_wait: Seconds = 60,
    ) -> None:
        """Poll until `stop` is set. An error is logged, and the wait doubles until one succeeds."""
        least, most = as_seconds(interval), as_seconds(longest_wait)
        if not (is_seconds(least) and is_seconds(most) and 0 < least <= most):
            raise InputError("interval and longest_wait are seconds: 0 < interval <= longest_wait")
        stop, wait = stop or threading.Event(), least
        while not stop.is_set():
            try:
                self._poll_again()
                wait = least
            except DeliveryError as error:
                wait = max(min(wait * 2, most), error.retry_after)
                logger.warning("%s; trying again in %.1f s", error, wait)
            except Exception:
                wait = min(wait * 2, most)
                logger.exception("%r failed; trying again in %.1f s", self, wait)
            stop.wait(wait)

    def _poll_again(self) -> None:
        """For `follow`, which may leave out what need not be done so often."""
        self.poll()

    def _stored_cursor(self) -> _Cursor:
        text = self.store.get_cursor(self._key)
        return _Cursor() if text is None else _Cursor(*strict_json.parse(text))

    def _deliver(self, claim: Claim, loop: EventLoop) -> int:
        delivered, save_at = 0, time.monotonic() + _SAVE_SECONDS
        while True:
            batch = self.store.feed(self._cursor.feed, _BATCH)
            for following, record in batch:
                done = self._cursor.events if self._cursor.partly == following else 0
                place = Place(self._cursor.feed, following)
                for receiver, args in islice(self._calls(record, place), done, None):
                    with under(Guards()):
                        loop.resolve(receiver(*args))
                    delivered, done = delivered + 1, done + 1
                    self._cursor = _Cursor(*place, done)
                self._cursor = _Cursor(following)
                if time.monotonic() >= save_at:
                    self._save(claim, loop)
                    save_at = time.monotonic() + _SAVE_SECONDS
            if len(batch) < _BATCH:
                return delivered

    def _calls(
        self, record: Record, place: Place
    ) -> Iterator[tuple[Callable[..., Any], tuple[Any, ...]]]:
        if not record.kind.startswith((names.TASK, "run:")):
            return
        if (replay := self._replays.after(record, place)) is None:
            return
        if isinstance(change := replay.change, RunChanged):
            if (hook := getattr(self._observer, "run_changed", None)) is not None:
                yield hook, (RunResult.of(replay.state), *change)
        elif change is not None and self._update is not None:
            for event_type, state, data in events_of(change):
                yield self._update, (event_type, Task._showing(state), *arguments(data).values())

    def _save(self, claim: Claim, loop: EventLoop) -> None:
        if self._cursor == self._saved:
            return
        # What an observer has only queued would be lost in a crash.
        if (drain := getattr(self._observer, "drain", None)) is not None:
            with under(Guards()):
                loop.resolve(drain())
        with self.store.transaction(self._key, claim):
            self.store.put_cursor(self._key, strict_json.dumps(list(self._cursor)))
        self._saved = self._cursor

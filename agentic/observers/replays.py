"""Runs as they stood at each record of the store's feed."""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

from agentic.journal.events import RunOrTaskChanged, absorb
from agentic.journal.state import RunState
from agentic.stores import Record, StoreProtocol

# Past this many records, the runs that have been quiet longest are forgotten, down to a few.
# A running one is forgotten only once that many records of others have gone by.
_CACHED_RECORDS = 50_000
_FEWEST_CACHED_RUNS = 16


class Place(NamedTuple):
    """The feed's cursors around a record. Its id would not do: a pruned run's can come again."""

    before: str | None
    after: str


@dataclass
class Replay:
    """A run as it stood just after one record."""

    state: RunState
    place: Place
    seq: int = 0
    # How many records of all runs had been heard by then.
    heard: int = 0
    change: RunOrTaskChanged | None = None


class Replays:
    """The runs last heard of, so that a new record costs no reading of the old ones."""

    def __init__(self, store: StoreProtocol) -> None:
        self._store = store
        self._runs: OrderedDict[str, Replay] = OrderedDict()
        # Their drivers hold these too. With many at once, each would be read anew for each record.
        self._running: OrderedDict[str, Replay] = OrderedDict()
        self._records = self._heard = 0
        self._checked: set[str] = set()

    def distrust(self) -> None:
        """While another poller had the cursor, a run may have been pruned and its id reused."""
        self._checked.clear()

    def after(self, record: Record, place: Place) -> Replay | None:
        """None for a record that belongs to no run, or to one that is gone."""
        run_id = record.prov.trace_id
        self._heard += 1
        if (replay := self._take(record, place)) is None:
            if self._store.get_run(run_id) is None:
                return None
            replay = Replay(RunState(run_id), place)
        if replay.seq < record.seq and not self._advance(replay, record, place):
            return None
        if replay.state.status not in ("completed", "rejected"):
            self._keep(run_id, replay)
        return replay

    def _take(self, record: Record, place: Place) -> Replay | None:
        is_checked = record.prov.trace_id in self._checked
        replay = self._forget(record.prov.trace_id)
        if replay is None or replay.place.after == place.after:
            return replay
        is_same_run = replay.seq < record.seq and (is_checked or self._is_stored(replay.place))
        return replay if is_same_run else None

    def _is_stored(self, place: Place) -> bool:
        return any(after == place.after for after, _ in self._store.feed(place.before, 1))

    def _advance(self, replay: Replay, record: Record, place: Place) -> bool:
        if (gap := record.seq - replay.seq - 1) > 0:
            missed = self._store.read(replay.state.run_id, replay.seq, gap)
            if not self._is_stored(place):
                return False
            for earlier in missed:
                if earlier.seq < record.seq:
                    replay.state.absorb(earlier)
        replay.change = absorb(replay.state, record)
        replay.seq, replay.place = record.seq, place
        return True

    def _keep(self, run_id: str, replay: Replay) -> None:
        (self._running if replay.state.status == "running" else self._runs)[run_id] = replay
        self._checked.add(run_id)
        self._records += replay.seq
        replay.heard = self._heard
        while self._records > _CACHED_RECORDS and len(self._runs) > _FEWEST_CACHED_RUNS:
            self._forget(next(iter(self._runs)))
        quietest = next(iter(self._running.values()), replay)
        if self._heard - quietest.heard > _CACHED_RECORDS:
            self._forget(quietest.state.run_id)

    def _forget(self, run_id: str) -> Replay | None:
        self._checked.discard(run_id)
        if replay := self._runs.pop(run_id, None) or self._running.pop(run_id, None):
            self._records -= replay.seq
        return replay

"""Fail the Nth store write of a schedule's life, for every N: no due time is repeated or lost."""

from collections import defaultdict
from contextlib import contextmanager
from itertools import count
from threading import get_ident

from agentic import Plan, Runs, RunWorker, Schedules, StoreError
from agentic.operations.schedules.state import is_schedule_trace
from agentic.testing import VirtualClock
from tests.durability.faults import FaultySqlite, Injected, Inline, assert_sound
from tests.schedules.support import HOUR, NOON, hourly, ids
from tests.support import until


class FaultyForSchedules(FaultySqlite):
    """Only in and around the transactions on a schedule. Those of a run have their own test."""

    _threads = ()

    @contextmanager
    def transaction(self, trace_id, claim=None):
        before = self._threads
        if is_ours := is_schedule_trace(trace_id):
            self._threads = (get_ident(),)
        try:
            with super().transaction(trace_id, claim):
                yield
        finally:
            if is_ours:
                self._threads = before

    def _point(self):
        if get_ident() in self._threads:
            super()._point()


def play(path, fail_at):
    """Gives, for each due time that ran, how many different runs it had."""
    firings, numbers, clock = defaultdict(set), count(), VirtualClock(NOON)
    plan = Plan("job")
    plan.add("note", lambda at, n: firings[at].add(n), at=plan.input["at"], n=plan.input["n"])
    for missed in ("all", "latest"):

        def inputs(due, missed=missed):
            return {"at": f"{missed} {due.hour}", "n": next(numbers)}

        plan.schedule("0 * * * *", name=missed, missed=missed, inputs=inputs)

    def work():
        for error in RunWorker([plan], store, executor=Inline()).run_until_idle().values():
            raise error

    steps = [
        (0, work),
        (2, work),
        (0, lambda: Runs(store).prune(0)),
        (0, lambda: Schedules(store).pause("all")),
        (1, lambda: Schedules(store).backfill(plan, NOON + 2 * HOUR, clock.now, name="all")),
        (0, work),
        (0, lambda: Runs(store).prune(0)),
        (0, lambda: Schedules(store).resume("all")),
        (0, work),
    ]
    with FaultyForSchedules(path, clock=clock) as store:
        store.arm(fail_at)
        for hours, step in steps:
            clock.advance(hours * HOUR)
            try:
                step()
            except Injected:
                step()
            for run_id in ids(store):
                assert_sound(store, run_id)
        skipped = {each.name: [s.count for s in each.skipped] for each in Schedules(store).list()}
        return store.points, ({at: len(each) for at, each in firings.items()}, skipped)


def test_every_fault_ends_as_the_undisturbed_schedule_does(tmp_path):
    points, expected = play(tmp_path / "calm.db", None)
    fired = dict.fromkeys(["all 13", "all 14", "all 15", "latest 14", "latest 15"], 1)
    assert expected == (fired, {"all": [], "latest": [1]}) and points > 25
    for n in range(1, points + 1):
        assert play(tmp_path / f"{n}.db", n)[1] == expected, f"fault {n}"


def test_a_running_worker_fires_a_time_that_the_store_refused_once_it_is_back(tmp_path, caplog):
    class Down(FaultySqlite):
        def delete_trace(self, trace_id):
            if is_down:
                raise StoreError("the disk is full")
            super().delete_trace(trace_id)

    is_down, effects = False, []
    store = Down(tmp_path / "down.db", clock=VirtualClock(NOON))
    with store, RunWorker([hourly(effects)], store):
        is_down = True
        store.clock.advance(HOUR)
        until(lambda: "Cannot fire schedules" in caplog.text)
        assert ids(store) == []
        is_down = False
        assert until(lambda: effects) == ["04 13:00"]

"""Undo across runs and stores: forks, moves and backups."""

import pytest

from agentic import Plan, RunBusy, Runs, ask, flow, task
from agentic.engine.rules import family
from agentic.operations.copying import copy_runs
from agentic.stores import open_store
from tests.support import boom
from tests.undo.support import decide, go


def as_flow(hotels, last=boom):
    @flow
    def hotel(name: str) -> None:
        flow.step("book", hotels.book(), hotel=name)

    @flow
    def trip() -> None:
        hotel("a")
        flow.step("last", last)

    return trip


@pytest.fixture(params=["graph", "flow"])
def trip(request, hotels):
    if request.param == "flow":
        return lambda last=boom: as_flow(hotels, last)
    return lambda last=boom: hotels.trip(last, hotels="a")


def fork(plan, source="r", run_id="f", **options):
    return plan.fork(source, run_id=run_id, check=False, **options)


def test_a_fork_books_again_what_was_undone_and_undoes_its_own_unasked(hotels, trip):
    go(trip())
    assert fork(trip()).status == "failed"
    assert hotels.booked == hotels.cancelled == ["a", "a"]


@pytest.mark.parametrize("action", ["approve", "reject"])
def test_a_fork_asks_before_it_undoes_what_it_kept(hotels, trip, action):
    go(trip(lambda: None))
    request = decide(fork(trip(), redo=["last"]), action)
    assert (request.kind, hotels.cancelled) == ("approval", [])
    assert "Run r shares the output of" in request.question
    assert go(trip(), "f").status == "failed"
    assert hotels.cancelled == ["a"] * (action == "approve")
    # Nor does another fork keep it, even once the run that undid it is gone.
    Runs().delete("f")
    fork(trip(lambda: None), run_id="g")
    assert hotels.booked == ["a"] * (1 + (action == "approve"))


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_source_asks_before_it_undoes_what_a_fork_kept(hotels, trip, is_deleted):
    waiting = trip(task(lambda: None, approval=True))
    go(waiting)
    decide(fork(waiting), "approve")
    assert go(waiting, "f").status == "completed"
    if is_deleted:
        Runs().delete("f")
    Runs().cancel("r")
    assert "Run f shares" in decide(go(waiting), "approve").question
    assert (go(waiting).status, hotels.cancelled) == ("cancelled", ["a"])


def test_a_fork_keeps_nothing_that_is_about_to_be_undone(hotels, trip):
    waiting = trip(task(lambda: None, approval=True))
    go(waiting)
    Runs().cancel("r")
    fork(waiting)
    assert (go(waiting).status, hotels.booked, hotels.cancelled) == ("cancelled", ["a", "a"], ["a"])


def test_a_flow_in_a_graph_is_kept_whole_unless_a_part_of_it_was_undone(hotels):
    plan, later = Plan("p"), []
    trip = plan.add("trip", as_flow(hotels, lambda: None))
    plan.add("go", ask("Go?")).after(plan.add("later", lambda: later.append(1)).after(trip))
    go(plan)
    fork(plan)
    assert (hotels.booked, later) == (["a"], [1])
    Runs().cancel("r")
    assert "Run f shares" in decide(go(plan), "approve").question
    go(plan)
    fork(plan, "f", "g")
    assert (hotels.cancelled, hotels.booked) == (["a"], ["a", "a"])


def test_a_fork_is_refused_if_its_source_is_undone_at_the_same_moment(hotels, monkeypatch):
    plan, tell = hotels.trip(ask("Go?")), family.tell_source
    go(plan)
    monkeypatch.setattr(family, "tell_source", lambda *a: Runs().cancel("r") and tell(*a))
    with pytest.raises(RunBusy, match="fork it again"):
        fork(plan)


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_moving_a_run_undoes_nothing_in_its_old_store(hotels, store_path, tmp_path, is_cancelled):
    plan = hotels.trip(ask("Go?"))
    go(plan)
    if is_cancelled:
        Runs().cancel("r")
    with open_store(store_path) as source, open_store(tmp_path / "new.db") as target:
        assert copy_runs(source, target).moved == ["r"]
        assert (go(plan).status, hotels.cancelled) == ("cancelled", [])
        Runs(target).cancel("r")
        assert (go(plan, store=target).status, hotels.cancelled) == ("cancelled", ["b", "a"])


def test_a_restored_run_asks_before_an_undo_that_may_have_run_since(hotels, tmp_path):
    plan = hotels.trip(ask("Go?"))
    go(plan)
    Runs().cancel("r")
    Runs().backup(tmp_path / "backup.db")
    [request] = go(plan, store=tmp_path / "backup.db").requests
    assert ("backup" in request.question, hotels.cancelled) == (True, [])

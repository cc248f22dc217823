"""Backups and copies. These run on PostgreSQL too."""

import pytest

from agentic import HumanInterventionPortal, InputError, Runs, Schedules, flow, task
from agentic.operations import copying
from agentic.operations.backup import mark_restored
from agentic.operations.copying import copy_runs
from agentic.stores import SqliteStore
from tests.schedules.support import HOUR, NOON, after, at, hourly, ids, started


@pytest.fixture
def other(store, tmp_path):
    with SqliteStore(tmp_path / "other.db", clock=store.clock) as opened:
        yield opened


def paying_flow(effects, once, **options):
    @flow(name="job")
    def job(at: str) -> None:
        flow.step("note", task(lambda at: effects.append(at), once=once), at=at)

    job.schedule("0 * * * *", inputs=at, **options)
    return job


def asking(store):
    return sorted(request.run_id[-6:-1] for request in HumanInterventionPortal(store).pending())


@pytest.mark.parametrize("build", [hourly, paying_flow])
@pytest.mark.parametrize("is_copied", [False, True])
def test_a_restored_backup_asks_about_the_times_since_and_no_later_one(
    store, other, tmp_path, build, is_copied
):
    plan = build(effects := [], once=True, missed="all", overlap="allow")
    worker = started(plan, store)
    after(1, store, worker)
    Runs(store).backup(tmp_path / "backup.db")
    after(2, store, worker)
    with SqliteStore(tmp_path / "backup.db", clock=store.clock) as restored:
        if is_copied:
            copy_runs(restored, other)
        restored = other if is_copied else restored
        after(1, restored, started(plan, restored))
        assert asking(restored) == ["14:00", "15:00"]
    assert sorted(effects) == [f"04 {hour}:00" for hour in range(13, 17)]


def test_so_does_a_backfill_of_a_schedule_that_is_newer_than_the_backup(store):
    mark_restored(store)
    plan = hourly(effects := [], once=True)
    after(1, store)
    worker = started(plan, store)
    Schedules(store).backfill(plan, NOON, NOON + HOUR)
    after(0, store, worker)
    assert (effects, asking(store)) == ([], ["13:00"])


def test_a_copy_moves_a_schedule_there_and_back(store, other):
    plan = hourly(effects := [], missed="all")
    here = started(plan, store)
    after(1, store, here)
    Runs(store).prune(0)
    Schedules(store).pause("job")
    assert copy_runs(store, other).moved == ["schedule job"]
    assert Schedules(other).get("job").status == "paused"
    Schedules(other).resume("job")
    assert copy_runs(store, other).present == ["schedule job"]
    with pytest.raises(InputError, match="moved to"):
        Schedules(store).resume("job")
    with pytest.raises(InputError, match="moved to"):
        Schedules(store).backfill(plan, NOON, NOON + HOUR)
    there = started(plan, other)
    after(2, store, here, started(plan, store), there)
    assert ids(store) == [] and len(ids(other)) == 2

    assert "schedule job" in copy_runs(other, store).moved
    after(1, store, there, here)
    assert effects == [f"04 {hour}:00" for hour in range(13, 17)]
    assert [Schedules(each).get("job").status for each in (store, other)] == ["active", "moved"]


def test_a_copy_that_is_cut_off_fires_in_neither_store_until_it_is_finished(store, other, tmp_path):
    worker = started(plan := hourly(effects := []), store)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(copying, "start_schedule", lambda *_: 1 / 0)
        copy_runs(store, other)
    after(1, store, worker)
    with SqliteStore(tmp_path / "third.db") as third:
        assert "copy it from there" in copy_runs(store, third).refused["schedule job"]
    assert effects == [] and copy_runs(store, other).moved == ["schedule job"]
    started(plan, other)
    assert effects == ["04 13:00"]


def test_a_target_with_a_worker_does_not_repeat_what_the_source_fired(store, other):
    plan = hourly(effects := [])
    here, there = started(plan, store), started(plan, other)
    after(1, store, here)
    Runs(store).prune(0)
    copy_runs(store, other)
    after(0, other, there)
    assert effects == ["04 13:00"]


def test_a_schedule_stays_if_runs_are_named_or_its_name_is_taken(store, other):
    after(1, store, started(hourly(), store))
    copy_runs(store, other, ids(store))
    assert Schedules(other).list() == []
    started(hourly(plan="rival", name="job"), other)
    assert "'rival'" in copy_runs(store, other).refused["schedule job"]
    assert Schedules(store).get("job").status == "active"


def test_a_schedule_starts_in_the_target_only_with_its_unended_run(store, other):
    after(1, store, started(plan := hourly(asks=True), store))
    driver = store.claim(*ids(store))
    assert "stayed" in copy_runs(store, other).refused["schedule job"]
    assert Schedules(other).list() == []
    driver.release()
    assert copy_runs(store, other).moved == [*ids(store), "schedule job"]
    after(1, other, started(plan, other))
    assert ids(other) == ids(store) and Schedules(other).get("job").skipped

from agentic import Runs, RunWorker
from soak import schedules
from soak.scene import Scene


def test_the_audit_finds_a_due_time_that_fired_twice_and_one_that_was_lost(tmp_path):
    scene = Scene("", tmp_path)
    schedules.prepare(scene, str(tmp_path / "schedules.db"))
    with schedules.open_store(scene) as store:
        store.clock.start_ms -= 2500
        RunWorker([schedules.plan], store).run_until_idle()
        assert not any(schedules.audit(scene)[1].values())
        first, second, *_ = sorted(row.run_id for row in store.list_runs())
        Runs(store).delete(second)
    (tmp_path / "fired.jsonl").unlink()
    scene.note("fired", run_id=first, firing="an earlier one")
    assert schedules.audit(scene)[1] == {
        "due times fired twice": [f"{first} had 2 runs"],
        "lost due times": [f"{second} has no run"],
    }

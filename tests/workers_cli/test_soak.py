import random
import sqlite3
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace
from io import StringIO
from pathlib import Path

import pytest
from click.testing import CliRunner

import soak.__main__ as command
import soak.plan
from agentic import HumanInterventionPortal, Runs
from soak import actors
from soak.audit import audit, endings
from soak.figures import mishaps
from soak.people import Person
from soak.plan import copy_store, plan
from soak.scene import Scene
from tests.support import run_script

SOAK, ROOT = [sys.executable, "-m", "soak"], Path(__file__).parents[2]
JOB = "refund-1"
LARGE, SMALL = ({"order_id": id, "job": JOB, "life": 1} for id in ("A-17", "B-02"))


def test_twenty_kills_do_no_harm():
    result = run_script(SOAK, "--faults", "20", "--workers", "2", cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
    figures = {line[:40].strip(): int(line[40:]) for line in result.stdout.splitlines()}
    assert figures["kill: times with a run in flight"] > 0
    assert figures["answers accepted"] > 0
    assert 0 < figures["runs of the flow"] < figures["runs"]


def test_a_store_with_runs_is_refused(store_path):
    plan.submit(LARGE)
    result = run_script(SOAK, "--store", str(store_path), cwd=ROOT)
    assert result.returncode == 2 and "no runs" in result.stderr


@pytest.mark.parametrize(("faults", "status"), [("199", 0), ("200", 1)])
def test_a_full_soak_fails_if_a_mishap_never_happened(faults, status, tmp_path, monkeypatch):
    monkeypatch.setattr(command, "mkdtemp", lambda prefix: tmp_path)
    monkeypatch.setattr(command, "Fleet", lambda *args: StringIO())
    monkeypatch.setattr(command, "inflict", lambda *args: {})
    result = CliRunner().invoke(command.main, ["--faults", faults])
    assert result.exit_code == status
    assert ("never happened: forks" in result.output) == bool(status)


@pytest.mark.parametrize(
    ("asked", "first_fork", "inflicted"),
    [(199, 250, 199), (200, 10, 200), (200, 250, 250), (200, 9999, 600)],
)
def test_a_full_soak_goes_on_for_a_late_mishap(asked, first_fork, inflicted, scene, monkeypatch):
    faults = []
    monkeypatch.setattr(
        command, "mishaps", lambda _: {"undos": 1, "forks": len(faults) // first_fork}
    )
    for fault in command.until_every_mishap(scene, ["kill"] * asked):
        faults.append(fault)
    assert faults == ["kill"] * inflicted


@pytest.fixture
def scene(tmp_path, store_path, monkeypatch):
    for name in ("LATENCY_SECONDS", "COPY_CHANCE", "HANG_CHANCE"):
        monkeypatch.setattr(soak.plan, name, 0)
    return Scene(str(store_path), tmp_path)


@pytest.fixture
def store(scene):
    with scene.open_store() as store:
        yield store


def drive(scene, run_id=JOB):
    return plan.run(run_id=run_id, resources={"scene": scene})


def decide(scene):
    chance = random.Random()
    chance.choice = lambda options: options[0]
    Person(scene, "finance", chance).take_a_request()


def finish(scene, run_id):
    while drive(scene, run_id).status == "undoing":
        decide(scene)


def findings(scene, store):
    return [name for name, lines in vars(audit(scene, endings(scene, store))).items() if lines]


def pay_again(scene, **changes):
    scene.note("ledger", **scene.payments(JOB)[0] | changes)


def accept_a_second_answer(scene):
    scene.note("answers", **scene.notes("answers")[0] | {"by": "support"})


def meet_an_error(scene):
    with scene.noting_errors("finance"):
        raise sqlite3.OperationalError("database is locked")


def lose_a_record(scene):
    with closing(sqlite3.connect(scene.store)) as database, database:
        database.execute("DELETE FROM records WHERE seq = 3")


def test_the_audit_finds_a_lost_or_repeated_undo(scene, store):
    actors.submit_one(scene, store, JOB, LARGE)
    drive(scene)
    actors.cancel_one(scene, Runs(store), JOB)
    assert (drive(scene).status, findings(scene, store)) == ("cancelled", [])
    scene.note("released", **scene.notes("released")[0])
    assert findings(scene, store) == ["wrong_undos"]
    (scene.folder / "released.jsonl").unlink()
    assert findings(scene, store) == ["lost_undos"]


@pytest.mark.parametrize(
    ("harm", "finding"),
    [
        (pay_again, "repeated_effects"),
        (lambda scene: (scene.folder / "ledger.jsonl").unlink(), "lost_answers"),
        (lambda scene: (scene.folder / "answers.jsonl").unlink(), "lost_answers"),
        (accept_a_second_answer, "lost_answers"),
        (lambda scene: scene.note("cancels", run_id=JOB, life=1), "lost_answers"),
        (lambda scene: scene.note("submitted", run_id=JOB, life=2), "lost_submits"),
        (lambda scene: plan.submit(SMALL), "stranded_runs"),
        (lambda scene: scene.note("released", **scene.notes("reserved")[0]), "wrong_undos"),
        (meet_an_error, "other_errors"),
        (lose_a_record, "broken_chains"),
    ],
)
def test_the_audit_finds_each_kind_of_harm(harm, finding, scene, store):
    actors.submit_one(scene, store, JOB, LARGE)
    drive(scene)
    decide(scene)
    assert drive(scene).status == "completed"
    assert findings(scene, store) == []
    harm(scene)
    assert findings(scene, store) == [finding]


def fork(scene, store):
    return plan.fork(JOB, ["pay"], run_id=f"{JOB}-fork", resources={"scene": scene})


def prune_and_resubmit(scene, store):
    # Stores count whole milliseconds, so a run that has just ended may have no age yet.
    time.sleep(0.002)
    [ending] = actors.prune_once(scene, store, {}, 0)
    actors.submit_one(scene, store, ending.run_id, ending.inputs | {"life": 2})
    return drive(scene)


@pytest.mark.parametrize("start_again", [fork, prune_and_resubmit])
@pytest.mark.parametrize("is_heeded", [True, False])
def test_a_job_pays_once_if_people_heed_the_warning(start_again, is_heeded, scene, store):
    actors.submit_one(scene, store, JOB, SMALL)
    drive(scene)
    [request] = start_again(scene, store).requests
    decide(scene) if is_heeded else HumanInterventionPortal(store).approve(request.id)
    finish(scene, request.run_id)
    assert findings(scene, store) == ([] if is_heeded else ["repeated_effects"])
    assert mishaps(scene)["warned-of starts rejected"] == is_heeded


def test_a_payment_that_its_cancelled_run_does_not_show_is_found(scene, store):
    actors.submit_one(scene, store, JOB, SMALL)
    actors.cancel_one(scene, Runs(store), JOB)
    assert findings(scene, store) == []
    scene.note("ledger", job=JOB, run_id=JOB, life=1, amount=18)
    assert findings(scene, store) == ["hidden_effects"]
    [ending] = endings(scene, store)
    for action, is_hidden in {"answer": False, "retry": True, "withdraw": True}.items():
        resolutions = [{"request": "r", "kind": "unknown", "by": None, "action": action}]
        found = audit(scene, [replace(ending, resolutions=resolutions)])
        assert bool(found.hidden_effects) == is_hidden


def test_nobody_repeats_or_denies_a_payment_that_may_still_come(scene, store, monkeypatch):
    class SlowBank:
        has_leases = False

        def note(self, topic, **facts):
            assert topic != "ledger" or may_pay.wait(30)
            scene.note(topic, **facts)
            if topic == "ledger":
                has_paid.set()

    may_pay, has_paid = threading.Event(), threading.Event()
    monkeypatch.setattr(Scene, "longest_stall", 60)
    actors.submit_one(scene, store, JOB, SMALL)
    plan.run(run_id=JOB, resources={"scene": SlowBank()})
    decide(scene)
    assert mishaps(scene)["retries refused, as too early"] == 1
    actors.cancel_one(scene, Runs(store), JOB, was_paying=True)
    drive(scene)
    decide(scene)
    assert scene.notes("answers") == []

    [request] = fork(scene, store).requests
    assert Person(scene, "support", random.Random())._judge(request) == ("reject", {})
    may_pay.set()
    assert has_paid.wait(30)
    decide(scene)
    decide(scene)
    finish(scene, request.run_id)
    assert [answer["action"] for answer in scene.notes("answers")] == ["answer", "reject"]
    assert findings(scene, store) == []


@pytest.mark.parametrize("how", ["copy", "zip", "backup"])
def test_each_way_of_copying_is_counted(how, scene, store):
    copy_store(scene, how)
    counted = mishaps(replace(scene, has_leases=how == "backup"))
    assert counted[f"tasks that copied the store: {how}"] == 1

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from agentic import HumanInterventionPortal
from agentic.stores import open_store
from examples.refund import plan
from soak.audit import audit
from soak.scene import Scene
from tests.support import run_script

SOAK, ROOT = [sys.executable, "-m", "soak"], Path(__file__).parents[2]


def test_twenty_kills_do_no_harm():
    result = run_script(SOAK, "--faults", "20", "--workers", "2", cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
    figures = {line[:40].strip(): int(line[40:]) for line in result.stdout.splitlines()}
    assert figures["kill: times with a run in flight"] > 0
    assert figures["answers accepted"] > 0


def test_a_store_with_runs_is_refused(store_path):
    plan.submit({"order_id": "A-17"})
    result = run_script(SOAK, "--store", str(store_path), cwd=ROOT)
    assert result.returncode == 2 and "no runs" in result.stderr


def pay_again(scene):
    scene.ledger.write_text(scene.ledger.read_text() * 2)


def accept_a_second_answer(scene):
    scene.note("answers", **scene.notes("answers")[0] | {"by": "support", "action": "reject"})


def leave_a_run(scene):
    scene.note("submitted", run_id=plan.submit({"order_id": "B-02"}), order_id="B-02")


def meet_an_error(scene):
    with scene.noting_errors("finance"):
        raise sqlite3.OperationalError("database is locked")


def lose_a_record(scene):
    with closing(sqlite3.connect(scene.store)) as database, database:
        database.execute("DELETE FROM records WHERE seq = 3")


@pytest.mark.parametrize(
    ("harm", "finding"),
    [
        (pay_again, "repeated_effects"),
        (lambda scene: scene.ledger.unlink(), "lost_answers"),
        (accept_a_second_answer, "lost_answers"),
        (leave_a_run, "stranded_runs"),
        (meet_an_error, "lock_errors"),
        (lose_a_record, "broken_chains"),
    ],
)
def test_the_audit_finds_each_kind_of_harm(harm, finding, tmp_path, store_path, monkeypatch):
    scene = Scene(str(store_path), tmp_path)
    monkeypatch.setenv("REFUND_LEDGER", str(scene.ledger))
    with open_store() as store:
        request = plan.run({"order_id": "A-17"}, run_id="r").requests[0]
        scene.note("submitted", run_id="r", order_id="A-17")
        HumanInterventionPortal(store).approve(request.id, by="finance")
        facts = {"request": request.id, "run_id": "r", "kind": "approval"}
        scene.note("answers", **facts, by="finance", action="approve")
        plan.run(run_id="r")
        assert not any(vars(audit(scene, store)).values())
        harm(scene)
        assert [name for name, lines in vars(audit(scene, store)).items() if lines] == [finding]

"""What a command says should happen next is true, and can be pasted."""

import json
import shlex

import pytest

from agentic import HumanInterventionPortal, Runs, RunWorker
from agentic.cli.targets import load_plan
from agentic.stores import SqliteStore, open_store
from tests.support import until

SHOP = """
from contextlib import asynccontextmanager
from agentic import Approval, Context, OutcomeUnknown, flow, task

@task(approval=Approval(to="buyers"))
def buy(amount: int) -> int:
    return amount

@flow
def purchase() -> int:
    return buy(5)

@flow
def delivery() -> int:
    return flow.wait_for("came", schema=int)

@task(once=True)
def wire() -> int:
    raise OutcomeUnknown("no reply")

@flow
def payout() -> int:
    return wire()

@flow
def saga() -> float:
    return 1 / flow.step("book", task(lambda: 0, undo=lambda: None))

@asynccontextmanager
async def opening():
    yield {"pool": 7}

opened = opening()

@task
def use(context: Context) -> int:
    return context.resources["pool"]

@flow
def pooled() -> int:
    return use()
"""


@pytest.fixture(autouse=True)
def shop(project):
    (project / "my shop.py").write_text(SHOP)


def approve(cli, *more):
    [request] = HumanInterventionPortal().pending()
    return cli("approve", request.id, "--group", "buyers", *more).stdout


def paste(cli, printed):
    return cli(*shlex.split(printed.splitlines()[-1])[1:]).stdout


def test_a_decision_gives_the_command_that_resumes(cli):
    cli("run", "my shop.py:purchase", code=3)
    told = approve(cli, "--set", "amount=9")
    assert "rules of the task judge this edit" in told
    assert "output = 9" in paste(cli, told)


def test_an_event_gives_it_too(cli):
    cli("run", "my shop.py:delivery", "--run-id", "r", code=3)
    assert "output = 4" in paste(cli, cli("send", "r", "came", "4").stdout)


def test_in_another_folder_the_command_would_not_work(cli, project, monkeypatch):
    monkeypatch.setenv("AGENTIC_STORE", str(project / "shared.db"))
    cli("run", "my shop.py:purchase", "--run-id", "r", code=3)
    (project / "other").mkdir()
    monkeypatch.chdir(project / "other")
    assert approve(cli).endswith("run the plan 'purchase' again with the run id 'r'.\n")


def test_a_run_that_something_will_carry_on_needs_no_command(cli):
    cli("run", "my shop.py:purchase", "--run-id", "r", code=3)
    with open_store() as store:
        assert store.claim("r")
        assert approve(cli).endswith("The process that has the run goes on with it.\n")
    plan = load_plan("my shop.py:delivery")
    with RunWorker([plan]):
        later = plan.submit(not_before=600)
        until(Runs().workers)
        assert "agentic run" not in cli("send", later, "came", "4").stdout


def test_someone_who_may_not_decide_hears_of_the_options(cli):
    cli("run", "my shop.py:purchase", code=3)
    [request] = HumanInterventionPortal().pending()
    assert "--group" in cli("reject", request.id, code=2).stderr


def test_an_unknown_outcome_is_told_once(cli):
    told = cli("run", "my shop.py:payout", "--run-id", "r", code=3).stdout
    assert "unknown outcome of wire in run r" in told and told.count("no reply") == 1
    assert "retry or answer" in told and "skip" not in told


def test_resuming_all_failed_runs_leaves_out_the_undone(cli):
    cli("run", "my shop.py:saga", "--run-id", "undone", code=1)
    cli("run", "plans.py:broken", code=1)
    told = cli("resume", "--status", "failed").stdout
    assert "Queued 1 run" in told and "Left out 1 undone run" in told
    assert "final" in cli("resume", "undone", code=2).stderr


def test_the_figures_of_one_plan_read_only_its_runs(cli, monkeypatch):
    cli("run", "plans.py:broken", "--run-id", "b", code=1)
    cli("run", "plans.py:noisy")
    whole, read, real = json.loads(cli("stats", "--json").stdout), [], SqliteStore.read
    monkeypatch.setattr(SqliteStore, "feed", None)
    monkeypatch.setattr(SqliteStore, "read", lambda *a: read.append(a[1]) or real(*a))
    one = json.loads(cli("stats", "--plan", "broken", "--json").stdout)
    assert (one, set(read)) == ({"broken": whole["broken"]}, {"b"})


def test_a_workers_resources_may_be_a_context_manager(cli):
    cli("submit", "my shop.py:pooled", "--run-id", "r")
    worker = ("worker", "my shop.py:pooled", "--until-idle", "--resources")
    assert "opening()" in cli(*worker, "my shop.py:opening", code=2).stderr
    cli(*worker, "my shop.py:opened")
    assert Runs().get("r").output == 7

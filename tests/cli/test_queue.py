import json
import shlex

import pytest

from agentic import HumanInterventionPortal, RunFailed, Runs, RunWorker
from agentic.cli.targets import load_plan

ACTING = """
from agentic import Plan, flow, task

@task(retries=0)
def boom():
    raise ValueError("no")

@task
def tell(outcome=None):
    return "told"

graph = Plan("graph")
graph.add("tell", tell, outcome=graph.add("boom", boom).outcome)

@flow
def function():
    try:
        boom()
    except ValueError:
        tell()
        raise
"""

EDITED = """
from agentic import Plan
before, after = Plan("p"), Plan("p")
before.add("t", lambda n: n, n=1)
after.add("t", lambda n: n, n=2)
"""


def listed(cli, *filters):
    return [run["run_id"] for run in json.loads(cli("runs", "--json", *filters).stdout)]


def test_submit_takes_the_queues_options(cli):
    submit = ("submit", "plans.py:refund", "--input", "order_id=A", "--order-key", "k")
    assert cli(*submit, "--run-id", "a", "--label", "c=x=1").stdout == "a\n"
    later = ("--not-before", "2999-01-01T00:00Z", "--deadline", "2h", "--priority", "low")
    entry = json.loads(cli(*submit, *later, "--run-id", "b", "--json").stdout)
    assert (entry["status"], entry["priority"], entry["stuck"]) == ("queued", "low", None)
    assert "stuck: no live worker has the plan 'refund'" in cli("runs").stdout
    assert "Stuck: no live worker" in cli("show", "a").stdout
    assert "Waits for its time, 2999" in cli("show", "b").stdout
    assert "its time" in cli("run", "plans.py:refund", "--run-id", "b", code=3).stdout
    assert listed(cli, "--label", "c=x=1") == listed(cli, "--search", "a", "--since", "1h") == ["a"]
    assert listed(cli, "--until", "1h") == []
    for bad in (["--not-before", "2999-01-01"], ["--deadline", "5"], ["--label", "c"]):
        cli(*submit, *bad, code=2)
    assert "cancelled" in cli("run", "plans.py:broken", "--deadline", "0", code=1).stdout


def test_failed_runs_are_resumed_by_id_or_filter(cli):
    for run_id in "abc":
        cli("run", "plans.py:broken", "--run-id", run_id, "--label", f"n={run_id}", code=1)
    for unclear in ([], ["--label", "n=a"], ["a", "--status", "failed"]):
        cli("resume", *unclear, code=2)
    assert "No live worker" in cli("resume", "--status", "failed", "--label", "n=a").stdout
    assert listed(cli, "--status", "queued") == ["a"]
    assert "'a' is queued" in cli("resume", "a", "b", code=2).stderr
    assert listed(cli, "--status", "failed") == ["c"]


def test_workers_are_listed(cli):
    assert "no live worker" in cli("workers").stdout
    with RunWorker(load_plan("plans.py:broken", None)):
        assert "broken" in cli("workers").stdout
        assert json.loads(cli("workers", "--json").stdout)[0]["runs"] == []


def test_why_finds_the_task(cli):
    cli("run", "plans.py:broken", "--run-id", "r", code=1)
    assert cli("why", "r").stdout == cli("why", "r", "boom").stdout
    cli("run", "plans.py:questions", "--run-id", "q", code=3)
    assert "'ship', 'count'" in cli("why", "q", code=2).stderr


def test_a_run_id_or_a_near_miss_is_noticed_and_decides_nothing(cli):
    cli("run", "plans.py:refund", "--input", "order_id=A", "--run-id", "r", code=3)
    [request] = HumanInterventionPortal().pending()
    assert f"its request: {request.id}" in cli("approve", "r", code=2).stderr
    assert f"did you mean {request.id}" in cli("approve", f"x{request.id[1:]}", code=2).stderr
    assert HumanInterventionPortal().get(request.id).resolution is None


def test_forks_messages_name_the_source(cli, project):
    cli("run", "plans.py:broken", "--run-id", "old", code=1)
    fork = ("fork", "plans.py:broken", "old", "--run-id")
    assert "run 'old' does not have" in cli(*fork, "new", "--redo", "x", code=2).stderr
    assert "fork it with that plan" in cli("fork", "plans.py:pair", "old", code=2).stderr
    (project / "edited.py").write_text(EDITED)
    cli("run", "edited.py:before", "--run-id", "source")
    assert "of run 'source'" in cli("fork", "edited.py:after", "source", code=2).stderr
    assert "Run new is a fork of run old" in cli(*fork, "new", code=1).stdout


@pytest.mark.parametrize("name", ["graph", "function"])
def test_a_resume_that_cannot_retry_points_at_fork(cli, project, name):
    (project / "acting.py").write_text(ACTING)
    for _ in range(2):
        told = cli("run", f"acting.py:{name}", "--run-id", "r", code=1).stdout
        assert "cannot retry boom" in told and "To try again" not in told
    with pytest.raises(RunFailed, match="fork"):
        load_plan(f"acting.py:{name}", None).run(run_id="r")
    cli(*shlex.split(told.splitlines()[-1])[1:], code=1)
    assert len(Runs().list()) == 2
    assert f"agentic fork acting.py:{name} r --redo boom" in cli("resume", "r").stdout

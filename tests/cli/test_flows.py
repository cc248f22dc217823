import json

import pytest

from agentic import HumanInterventionPortal

FLOWS = """
import os
from agentic import Plan, flow, task

@task
def price(order_id: str) -> int:
    return {"17": 250, "bug": 0}[order_id]

@task(approval=lambda parameters: parameters["amount"] > 100)
def pay(amount: int) -> str:
    return f"paid {amount}"

@flow
def refund(order_id: str, times: int = 1) -> str:
    try:
        price("caught")
    except KeyError:
        pass
    amount = price(order_id) * times + int(os.environ.get("FEE", 0))
    return pay(amount * amount // amount)
"""


@pytest.fixture(autouse=True)
def flows(project):
    (project / "flows.py").write_text(FLOWS)


def start(cli, order_id, *more, code):
    return cli("run", "flows.py", "--input", f"order_id={order_id}", *more, code=code).output


def test_a_flow_is_run_shown_drawn_and_forked(cli):
    start(cli, "17", "--input", "times=2", "--run-id", "r", code=3)
    portal = HumanInterventionPortal()
    portal.approve(portal.pending()[0].id)
    cli("worker", "flows.py", "--until-idle")
    report = cli("run", "flows.py", "--run-id", "r").output
    assert report.endswith('  output = "paid 500"\n')
    assert 'Output: "paid 500"' in cli("show", "r").output
    assert json.loads(cli("show", "r", "--json").output)["output"] == "paid 500"
    assert "when its flow called it" in cli("why", "r", "price#2").output
    assert "its steps are its calls" in cli("graph", "flows.py").output
    assert "n1 --> n2" in cli("graph", "flows.py", "--run-id", "r").output
    assert "belongs to" in cli("graph", "plans.py:wide", "--run-id", "r", code=2).output
    assert '"paid 500"' in cli("fork", "flows.py", "r", "--redo", "price").output


def test_a_failure_is_traced_to_the_flows_own_code_or_to_its_call(cli):
    for told in (start(cli, "bug", "--run-id", "r", code=1), cli("show", "r").output):
        assert "The flow raised ZeroDivisionError" in told and "amount // amount" in told
    told = start(cli, "none", "--run-id", "s", code=1)
    assert "--task 'price#2'" in told and "  price failed" not in told
    assert "did not catch the failure of price#2" in cli("show", "s").output


def test_check_names_the_runs_that_no_longer_fit(cli, monkeypatch):
    start(cli, "17", "--run-id", "asked", code=3)
    start(cli, "none", "--run-id", "failed", code=1)
    assert "fit: 2 of 2" in cli("check", "flows.py", "--runs").output
    monkeypatch.setenv("FEE", "1")
    told = cli("check", "flows.py", "--runs", code=1).output
    assert "Run asked no longer fits" in told and "another amount" in told and "1 of 2" in told
    found = json.loads(cli("check", "flows.py", "--runs", "--json", code=1).output)
    assert (found["ok"], found["runs"], [*found["misfits"]]) == (False, 2, ["asked"])


def test_check_does_the_same_for_a_graph(cli, project):
    cli("run", "plans.py:questions", "--run-id", "r", code=3)
    cli("check", "plans.py:questions", "--runs")
    (project / "less.py").write_text('from agentic import Plan\nplan = Plan("questions")\n')
    assert "no longer has it" in cli("check", "less.py", "--runs", code=1).output

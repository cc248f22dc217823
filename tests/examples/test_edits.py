"""What an approver may change in the examples, and what follows from it."""

from contextlib import suppress
from pathlib import Path

import pytest

from agentic import HumanInterventionPortal, InputError
from examples import deployment, refund, refund_service, tool_agent

REFUNDS = [
    (refund.refund, {"order_id": "A-17"}, ".agentic/ledger.txt"),
    (refund_service.refund, {"order_id": "A-17", "amount": "249.90"}, ".agentic/payouts.txt"),
]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def approved(plan, inputs, edit):
    [request] = plan.run(inputs, run_id="r").requests
    with suppress(InputError):
        request = HumanInterventionPortal().approve(request.id, edit, by="finance")
        if request.resolution is None:
            HumanInterventionPortal().approve(request.id, by="security")
    return plan.run(run_id="r", check=False)


@pytest.mark.parametrize(("plan", "inputs", "ledger"), REFUNDS)
@pytest.mark.parametrize(
    "edit",
    [
        *({"amount": amount} for amount in (-50, "-50", 0, 24990, "249.91", "0.001", "NaN")),
        {"order_id": "B-02", "amount": 5},
        {"order_id": "A-17\nB-02"},
        {"amount": 300, "claimed": 300},
    ],
)
def test_an_edit_out_of_bounds_pays_nothing(plan, inputs, ledger, edit):
    approved(plan, inputs, edit)
    assert not Path(ledger).exists()


@pytest.mark.parametrize(("plan", "inputs", "ledger"), REFUNDS)
def test_a_lower_amount_is_paid(plan, inputs, ledger):
    approved(plan, inputs, {"amount": 80})
    assert Path(ledger).read_text().startswith("A-17 80.00 ")


@pytest.mark.parametrize(
    ("asked", "edited", "status", "live"),
    [
        ("2.1", "2.2", "failed", "2.0"),
        ("2.2", "2.1", "completed", "2.1"),
        ("2.1", "9.9", "waiting", "2.0"),
    ],
)
def test_the_version_that_was_approved_is_probed(asked, edited, status, live):
    run = approved(
        deployment.deployment, {"version": asked, "soak_seconds": 0}, {"version": edited}
    )
    assert (run.status, deployment.live_version()) == (status, live)


def test_the_agent_counts_what_was_really_deleted():
    tool_agent.FOLDER.mkdir(parents=True)
    for name in ("a.tmp", "b.txt"):
        (tool_agent.FOLDER / name).touch()
    run = approved(tool_agent.agent, {"goal": "Tidy up."}, {"name": "b.txt"})
    assert run.output == "I deleted 0 of 1.\n"

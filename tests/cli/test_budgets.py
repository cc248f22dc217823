import json
import sys

import pexpect
import pytest

from agentic import HumanInterventionPortal, Runs
from tests.cli.terminal import converse, exit_code

RUN = ("run", "costly.py:plan", "--run-id", "r")


@pytest.fixture(autouse=True)
def costly(project):
    (project / "costly.py").write_text(
        "from agentic import Context, Plan\n"
        "def cost(ctx: Context): ctx.spend(usd=0.25, tokens=1200)\n"
        "plan = Plan('costly')\n"
        "plan.add('b', cost).after(plan.add('a', cost))\n"
    )


def test_a_budget_is_given_shown_and_raised(cli):
    assert "must be a number" in cli(*RUN, "--budget", "usd=$2", code=2).output
    assert "--set usd=LIMIT" in cli(*RUN, "--budget", "usd=0.20", code=3).output
    assert "Spent 1,200 tokens, 0.25 of 0.2 usd" in cli("show", "r").output
    assert "Spent: 0.25 usd" in cli("show", "r", "--task", "a").output
    [request] = HumanInterventionPortal().pending()
    assert "--set usd=2" in cli("approve", request.id, code=2).output
    cli("approve", request.id, "--set", "usd=5")
    run = json.loads(cli(*RUN, "--budget", "usd=0.20", "--json").stdout)
    assert (run["spent"], run["budget"]) == ({"usd": 0.5, "tokens": 2400}, {"usd": 5})


def test_a_rejection_says_why_the_run_ended(cli):
    cli(*RUN, "--budget", "tokens=0", code=3)
    cli("reject", HumanInterventionPortal().pending()[0].id, "--by", "finance")
    assert "a rejected: finance refused a higher budget" in cli(*RUN, code=1).output


def test_the_prompt_asks_for_the_limit():
    arguments = ["-m", "agentic", *RUN, "--budget", "usd=0.1"]
    with pexpect.spawn(sys.executable, arguments, encoding="utf-8", timeout=30) as child:
        converse(child, ("(Enter: later): ", "a"), ("New limit for usd", "3"))
        assert exit_code(child) == 0
    assert Runs().get("r").budget == {"usd": 3}

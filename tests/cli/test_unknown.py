"""What the commands say of an effect that may have happened."""

import json
import sys

import pexpect
import pytest

from agentic import HumanInterventionPortal
from tests.cli.terminal import converse
from tests.unknown import Charge

ASKING = """
from agentic import HumanInterventionPortal
from agentic.cli.prompts import Interview
portal = HumanInterventionPortal()
Interview("finance", (), set()).put(portal.store, portal.pending())
"""


@pytest.fixture
def prompt(project):
    with pexpect.spawn(sys.executable, ["-c", "input();" + ASKING], encoding="utf-8") as child:
        yield child


def test_a_retry_beside_a_running_start_must_be_forced(cli):
    id = Charge().time_out().id
    assert "a retry must be forced" in (listed := cli("inbox").stdout) and "--force" not in listed
    assert f"agentic retry {id}" in listed.splitlines()[-1]
    assert "--force" in cli("retry", id, code=2).stderr
    assert "by force" in cli("retry", id, "--force", "--set", "amount=80").stdout
    assert "amount to 80, by force" in cli("why", "r", "t").stdout


@pytest.mark.parametrize(
    ("error", "told"), [(None, "and returned 1249"), (OSError("declined"), "OSError: declined")]
)
def test_a_late_result_comes_first(cli, error, told):
    (charge := Charge()).error = error
    charge.end_late(charge.time_out())
    for command in (["inbox"], ["show", "r"], ["show", "r", "--task", "t"]):
        assert cli(*command).stdout.split("in run r\n")[1].split("\n")[0].endswith(told)
    assert told.removeprefix("and ") in cli("why", "r", "t").stdout.split("What led")[0]


@pytest.mark.parametrize(("fans_out", "id"), [(False, "t"), (True, "t[0]")])
def test_a_cancel_does_not_hide_a_task_that_had_started(cli, fans_out, id):
    charge = Charge().begin(fans_out=fans_out)
    said = cli("cancel", "r").stdout
    assert "1 task had started, and may have taken effect" in said
    assert "agentic answer" in said and "agentic retry" not in said
    assert "was cancelled: 1 waiting, 1 cancelled" in cli("show", "r").stdout
    assert json.loads(cli("show", "r", "--json").stdout)["tasks"][id]["status"] == "waiting"
    for step in {"t", id}:
        why = cli("why", "r", step).stdout
        assert "may have taken effect" in why and "was stopped" not in why
    skipped = cli("skip", HumanInterventionPortal().pending()[0].id).stdout
    assert "stays cancelled" in skipped and "resume" not in skipped
    assert "was stopped" not in cli("why", "r", id).stdout
    charge.stop()


def test_no_function_is_said_to_have_been_stopped(cli):
    charge = Charge().begin(once=False)
    cli("cancel", "r")
    assert "its function may have run on" in cli("why", "r", "t").stdout
    charge.stop()


def test_a_prompt_retries_by_force_only_on_the_typed_word(prompt):
    id = Charge().time_out().id
    prompt.sendline()
    converse(prompt, ("(Enter: later)", "r"), ("(Enter: later)", "f"), ("Type force", ""))
    prompt.expect_exact("Nothing was retried")
    assert HumanInterventionPortal().get(id).resolution is None
    converse(prompt, ("(Enter: later)", "f"), ("Type force", "force"))
    prompt.expect(pexpect.EOF)
    assert HumanInterventionPortal().get(id).resolution["force"] is True


def test_a_late_result_stops_a_forced_retry_at_the_prompt(prompt):
    request = (charge := Charge()).time_out()
    prompt.sendline()
    converse(prompt, ("(Enter: later)", "f"))
    prompt.expect_exact("Type force")
    charge.end_late(request)
    prompt.sendline("force")
    prompt.expect_exact("has given a result")
    assert HumanInterventionPortal().get(request.id).resolution is None

import json
import os
import re
import signal
import subprocess
import sys

import pexpect
import pytest
from rich.console import Console

from agentic import HumanInterventionPortal, Plan, Runs, ask, each
from agentic.cli.live import Board
from tests.cli.terminal import converse, exit_code

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a shell, signals and a pty")


@pytest.fixture
def terminal():
    children = []

    def start(*args):
        env = os.environ | {"TERM": "xterm"}
        children.append(pexpect.spawn(sys.executable, list(args), env=env, encoding="utf-8"))
        children[-1].delaybeforesend = None
        return children[-1]

    yield start
    for child in children:
        child.close(force=True)


def read_until(process, text):
    return next(line for line in process.stdout if text in line)


def test_the_printed_commands_work_in_a_shell(spawn, monkeypatch):
    monkeypatch.setenv("PATH", "")
    odd = ("--run-id=-it's $HOME", "--store", "my store.db")
    process = spawn("run", "plans.py:refund", "--input", "order_id=A", *odd)
    assert process.wait() == 3  # with stdin open and silent
    printed = process.stdout.read()
    assert "\x1b" not in printed
    approve, resume = re.findall(r"^ +(.* -m agentic (?:approve|run) .*)", printed, re.MULTILINE)
    subprocess.run(f"{approve} && {resume}", shell=True, check=True)
    assert Runs("my store.db").get("-it's $HOME").status == "completed"


def test_json_is_alone_on_stdout(spawn):
    out, err = spawn("run", "plans.py:noisy", "--json").communicate()
    assert json.loads(out)["status"] == "completed"
    assert "from the task" in err
    assert "from its child" in err


def test_wait_goes_on_when_another_process_approves(spawn, cli):
    process = spawn("run", "plans.py:refund", "--input", "order_id=A", "--wait")
    cli("approve", read_until(process, "approval for pay").split()[0])
    assert process.wait() == 0


def test_ctrl_c_exits_130_and_says_how_to_resume(spawn, project):
    process = spawn("run", "plans.py:slow", "--run-id", "s", "--wait")
    read_until(process, "in_progress")
    process.send_signal(signal.SIGINT)
    (project / "go").touch()
    err = process.communicate()[1]
    assert process.returncode == 130
    assert "run plans.py:slow --run-id s" in err
    assert "Traceback" not in err


def test_a_closed_pipe_is_quiet_and_the_run_goes_on(spawn):
    process = spawn("run", "plans.py:wide", "--run-id", "w")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 0)
    assert Runs().get("w").status == "completed"


def test_inbox_loads_no_heavy_library(cli):
    cli("run", "plans.py:questions", code=3)
    command = [sys.executable, "-X", "importtime", "-m", "agentic", "inbox"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "2 open requests" in done.stdout
    assert not re.findall(r"\| +(pydantic|jsonschema|networkx|rich|asyncio)\b", done.stderr)


def test_a_terminal_edits_and_approves(terminal):
    child = terminal("-m", "agentic", "run", "plans.py:refund", "--input", "order_id=A")
    child.expect_exact("amount = 500")
    for amount in ("lots", "80"):
        edit = [("set: ", f"amount={amount}"), ("set: ", ""), ("[b]ack", "a")]
        converse(child, ("[e]dit", "e"), *edit)
    child.expect_exact("paid 80.0 for A")
    assert exit_code(child) == 0


def test_a_terminal_asks_again_and_leaves_for_later(terminal):
    child = terminal("-m", "agentic", "run", "plans.py:questions", "--run-id", "q")
    child.expect_exact("Ship [/b]it\\x1b[2J?")
    converse(child, ("[a]nswer", "a"), ("Answer (", "maybe"), ("Answer (", "n"), ("[a]nswer", ""))
    child.expect_exact("Then resume")
    assert "agentic answer" in child.before and "How many?" not in child.before
    assert exit_code(child) == 3
    assert Runs().get("q").outputs == {"ship": False}


def test_a_terminal_copes_with_a_decision_made_elsewhere(terminal):
    child = terminal("-m", "agentic", "run", "plans.py:escalated")
    child.expect_exact("[s]kip")
    portal = HumanInterventionPortal()
    portal.skip(portal.pending()[0].id, by="on-call")
    child.sendline("r")
    child.expect_exact("was skipped by on-call")
    assert exit_code(child) == 0


def test_a_script_shows_progress_and_names_its_own_plan(terminal, project):
    script = "from plans import slow\nfrom agentic.cli import run_interactively\n"
    (project / "script.py").write_text(script + "run_interactively(slow, run_id='s')")
    child = terminal("script.py")
    child.expect_exact("3/10")
    (project / "go").touch()
    child.expect_exact("[l]ater")
    child.sendeof()
    child.expect_exact("run script.py:slow --run-id s")
    assert exit_code(child) == 0


def test_the_board_folds_fan_outs_and_fits_the_terminal():
    plan, board, frames = Plan("big"), Board(), []
    console = Console(height=10, width=120)

    def draw(*event):
        frames.append([line.plain for line in board.__rich_console__(console, console.options)])

    step = plan.add("s0", lambda: 0)
    for n in range(1, 30):
        step = plan.add(f"s{n}", lambda: 0).after(step)
    plan.add("item", lambda n: n, n=each(range(50))).after(step)
    plan.run(observers=[board, draw])
    assert max(map(len, frames)) < 10
    assert any("1 in progress, 49 pending" in line for frame in frames for line in frame)
    assert frames[-1][-2].split() == ["completed", "item", "50", "completed"]
    assert frames[-1][-1].endswith("in all 80 completed")


def test_the_board_of_a_resumed_run_keeps_the_plans_order():
    plan, board, console = Plan("p"), Board(), Console(height=20, width=80)
    plan.add("second", ask("Go on?")).after(plan.add("first", lambda: 1))
    HumanInterventionPortal().answer(plan.run(run_id="r").requests[0].id, "yes")
    plan.run(run_id="r", observers=[board])
    lines = [line.plain.split()[:2] for line in board.__rich_console__(console, console.options)]
    assert lines == [["Run", "r"], ["completed", "first"], ["completed", "second"]]


def test_keys_typed_ahead_decide_nothing(terminal, project):
    child = terminal("-m", "agentic", "run", "plans.py:slow")
    child.expect_exact("3/10")
    child.send("r\n\n")
    child.expect_exact("r\r\n")  # the echo: the terminal holds the keys
    (project / "go").touch()
    converse(child, ("[l]ater", "l"))
    assert exit_code(child) == 3
    assert len(HumanInterventionPortal().pending()) == 1

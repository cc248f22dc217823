import json
import re
import shlex
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pexpect
import pytest

from agentic import HumanInterventionPortal, Runs, task
from agentic.stores import SqliteStore
from agentic.testing import VirtualClock
from tests.cli.terminal import converse, exit_code
from tests.support import inc, single, until

REFUND = ("run", "plans.py:refund", "--input", "order_id=A", "--run-id", "r")


def pending():
    return HumanInterventionPortal().pending()


@pytest.fixture
def editor(project, monkeypatch):
    """Sets an editor that makes one replacement each time that it opens."""
    monkeypatch.setattr(tempfile, "tempdir", str(project))
    monkeypatch.setenv("TMPDIR", str(project))

    def set_to(*replacements):
        Path("editor.py").write_text(
            "import pathlib, sys\n"
            "file = pathlib.Path(sys.argv[1])\n"
            f"for old, new in {replacements!r}:\n"
            "    if old in file.read_text():\n"
            "        file.write_text(file.read_text().replace(old, new))\n"
            "        break\n"
        )
        monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "editor.py"]))

    return set_to


@pytest.fixture
def terminal():
    children = []

    def start(*args):
        children.append(pexpect.spawn(sys.executable, ["-m", "agentic", *args], encoding="utf-8"))
        return children[-1]

    yield start
    for child in children:
        child.close(force=True)


def test_cancel(cli):
    cli(*REFUND, code=3)
    assert json.loads(cli("cancel", "r", "--json").stdout)["status"] == "cancelled"
    assert pending() == []
    cli(*REFUND, code=1)
    cli("cancel", "nobody", code=2)
    single(inc, n=1).run(run_id="done")
    assert "already ended as completed" in cli("cancel", "done", code=2).stderr


def test_fork_keeps_outputs_and_asks_again(cli):
    cli(*REFUND, code=3)
    cli("approve", pending()[0].id)
    cli(*REFUND)
    fork = ("fork", "plans.py:refund", "r", "--json", "--redo")
    kept = cli(*fork, "pay", "--run-id", "f", code=3)
    assert "fetching" not in kept.output
    assert [request["run_id"] for request in json.loads(kept.stdout)["requests"]] == ["f"]
    assert "fetching" in cli(*fork, "order", code=3).stderr
    assert "did you mean 'pay'" in cli(*fork, "pey", code=2).stderr


@pytest.mark.parametrize(
    ("age", "pruned"),
    [("30d", 1), ("32d", 0), ("3600s", 1), ("0", 1), ("745h", 0), ("4.5w", 0), ("1m", 1)],
)
def test_prune(cli, store_path, age, pruned):
    clock = VirtualClock(datetime.now(UTC) - timedelta(days=31))
    with SqliteStore(store_path, clock=clock) as store:
        single(inc, n=1).run(store=store)
    assert f"Would prune {pruned} run" in cli("prune", "--older-than", age, "--dry-run").stdout
    assert len(Runs().list()) == 1
    assert json.loads(cli("prune", "--older-than", age, "--json").stdout) == {"pruned": pruned}
    assert len(Runs().list()) == 1 - pruned


@pytest.mark.parametrize("age", ["", "-1", "1y", "1M", "nan", "9" * 400 + "d", "30", "0.5", "007"])
def test_prune_refuses_a_bad_age(cli, age):
    single(inc, n=1).run()
    cli("prune", "--older-than", age, code=2)
    assert len(Runs().list()) == 1


def test_events_and_following_them(cli, spawn):
    cli("run", "plans.py:escalated", "--run-id", "e", code=3)
    follower = spawn("events", "e", "--follow", "--json")
    first = follower.stdout.readline()
    cli("skip", pending()[0].id, "--by", "on-call")
    cli("run", "plans.py:escalated", "--run-id", "e")
    followed = [json.loads(line) for line in [first, *follower.stdout]]
    assert followed == json.loads(cli("events", "e", "--json").stdout)
    assert (follower.wait(), followed[-1]["data"]["new"]) == (0, "completed")
    text = cli("events", "e").stdout
    assert len(text.splitlines()) == len(followed)
    assert "skip by on-call" in text
    assert "\\x1b[2J" in text


def test_approve_and_answer_in_the_editor(cli, editor):
    editor(("90", "80"), ("null", "7"))
    cli(*REFUND, code=3)
    cli("approve", pending()[0].id, "--set", "amount=90", "--edit")
    assert "paid 80.0" in cli(*REFUND).stdout
    cli("run", "plans.py:questions", code=3)
    cli("answer", pending()[1].id, code=2)
    answered = cli("answer", pending()[1].id, "--edit", "--json")
    assert json.loads(answered.stdout)["resolution"]["value"] == 7


def test_retry_in_the_editor(cli, editor):
    plan = single(task(on_failure="ask")(lambda n: 6 // n), n=0)
    editor(("0", "2"))
    cli("retry", plan.run(run_id="r").requests[0].id, "--edit")
    assert plan.run(run_id="r").outputs == {"t": 3}


@pytest.mark.parametrize("change", [("500.0", '"lots"'), ("500.0", "5,,"), ("amount", "sum")])
def test_a_refused_edit_is_kept(cli, editor, change):
    editor(change)
    cli(*REFUND, code=3)
    message = cli("approve", pending()[0].id, "--set", "amount=500.0", "--edit", code=2).stderr
    assert change[1] in Path(re.search("kept in (.*)", message)[1]).read_text()
    assert len(pending()) == 1


def test_an_editor_that_saves_nothing_or_is_missing_decides_nothing(cli, editor, monkeypatch):
    editor()
    cli(*REFUND, code=3)
    assert "not saved" in cli("approve", pending()[0].id, "--edit", code=2).stderr
    monkeypatch.setenv("VISUAL", "./no-editor")
    assert "$EDITOR" in cli("approve", pending()[0].id, "--edit", code=2).stderr


def test_the_prompt_reopens_a_refused_edit_as_it_was_typed(terminal, editor):
    editor(('"A"', '["B"]'), ('["B"]', '"B"'))
    child = terminal(*REFUND)
    converse(child, ("[o]pen", "o"), ("[b]ack", "a"), ("[e]dit it again", "e"), ("[a]pprove", "a"))
    child.expect_exact("paid 500.0 for B")
    assert exit_code(child) == 0


def test_an_open_prompt_notices_a_decision_from_elsewhere(terminal, cli):
    child = terminal(*REFUND, "--wait")
    child.expect_exact("[l]ater")
    cli("approve", pending()[0].id, "--by", "finance")
    child.expect_exact("was approved by finance")
    assert exit_code(child) == 0


def test_an_open_prompt_lets_another_branch_go_on(terminal, cli):
    child = terminal("run", "plans.py:questions", "--run-id", "q", "--wait")
    child.expect_exact("[l]ater")
    cli("answer", pending()[1].id, "4")
    until(lambda: Runs().get("q").outputs == {"count": 4})
    child.expect_exact("[l]ater")
    cli("cancel", "q")
    assert exit_code(child) == 1


@pytest.mark.parametrize("action", ["answer", "retry", "approve"])
def test_the_editor_stays_shut_for_a_closed_or_unfitting_request(cli, monkeypatch, action):
    monkeypatch.setenv("VISUAL", "./no-editor")
    cli(*REFUND, code=3)
    id = pending()[0].id
    if action != "approve":
        assert f"or reject, not {action}" in cli(action, id, "--edit", code=2).stderr
    cli("reject", id, "--by", "finance")
    assert "was rejected by finance" in cli(action, id, "--edit", code=2).stderr


def test_the_resume_command_keeps_the_executor(cli):
    chosen = ("--executor", "processes:1")
    started = cli("run", "plans.py:timer", "--run-id", "t", *chosen, code=3).stdout
    assert "run plans.py:timer --executor processes:1 --run-id t" in started
    forked = cli("fork", "plans.py:timer", "t", "--run-id", "f", *chosen, code=3).stdout
    assert "run plans.py:timer --executor processes:1 --run-id f" in forked
    assert "--executor" not in cli("run", "plans.py:timer", code=3).stdout


def test_the_hint_after_a_decision_fits_a_document(cli):
    Path("p.yaml").write_text("name: p\nsteps: {a: {task: pay, with: {order_id: A, amount: 1}}}")
    cli("run", "p.yaml", "--tasks", "plans.py", code=3)
    assert "agentic run p.yaml --tasks plans.py --run-id" in cli("approve", pending()[0].id).stdout


def test_a_waiting_task_names_its_event(cli):
    Path("p.yaml").write_text("name: p\nsteps: {a: {wait_for: paid}}")
    run, views = ("run", "p.yaml", "--run-id", "r"), [("show", "r"), ("show", "r", "--task", "a")]
    for shown in (cli(*run, code=3), *(cli(*view) for view in views)):
        assert "for the event 'paid'" in shown.stdout
    cli("send", "r", "paid", "1")
    cli(*run)
    assert not any("for the event" in cli(*view).stdout for view in views)

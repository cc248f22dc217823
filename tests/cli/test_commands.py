import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic import HumanInterventionPortal, Runs
from agentic.cli.next_steps import NextSteps
from agentic.cli.values import read_value
from agentic.inputs.compatibility import Shape

REFUND = ("run", "plans.py:refund", "--run-id", "r")


def request_id(task_id):
    return next(r.id for r in HumanInterventionPortal().pending() if r.task_id == task_id)


def test_an_edited_approval_is_told_by_show_and_why(cli):
    cli(*REFUND, "--input", "order_id=007", code=3)
    id = request_id("pay")
    assert 'order_id = "007"' in cli("inbox").stdout
    assert "amount" in cli("approve", id, "--set", "amount=lots", code=2).stderr
    edits = ("--set", "amount=80", "--set", "order_id=12")
    decided = cli("approve", id[:4], *edits, "--by", "finance", "--note", "half")
    assert "--run-id r" in decided.stdout
    assert "approved by finance" in cli("reject", id, code=2).stderr
    document = json.loads(cli(*REFUND, "--json").stdout)
    assert document["outputs"]["pay"] == "paid 80.0 for 12"
    assert document == json.loads(cli("show", "r", "--json").stdout)
    assert "Input version 2, by finance" in cli("show", "r", "--task", "pay").stdout
    answer, story = cli("why", "r", "pay").stdout.split("What led to it")
    assert answer.startswith("pay ran and completed, because finance approved")
    told = [
        "began with",
        "order: completed",
        "asked for approval",
        f"finance approved request {id}, changing amount to 80",
        "pay: attempt 1 started",
        "checks passed",
        "pay: completed",
    ]
    assert sorted(told, key=story.index) == told
    assert "it read the output of order" in story
    assert len(json.loads(cli("why", "r", "pay", "--json").stdout)) == story.count("\n  ")


def test_a_rejected_run_exits_1(cli):
    cli(*REFUND, "--input", "order_id=A", code=3)
    cli("reject", request_id("pay"), "--note", "fraud")
    assert "pay rejected: fraud" in cli(*REFUND, code=1).stdout


def test_a_first_approval_of_two_says_so(cli):
    cli("run", "plans.py:pair", code=3)
    assert "another person" in cli("approve", request_id("pay"), "--by", "finance").stdout
    assert "To go on" in cli("approve", request_id("pay"), "--by", "on-call").stdout


def test_answers_follow_their_schema_and_questions_stay_whole_text(cli):
    printed = cli("run", "plans.py:questions", "--run-id", "q", code=3).stdout
    for text in (printed, cli("inbox").stdout, cli("show", "q").stdout):
        assert "Ship [/b]it\\x1b[2J?" in text
        assert "x" * 3000 in text
    cli("answer", request_id("ship"), "Yes")
    cli("answer", request_id("count"), "--typo", code=2)
    cli("answer", request_id("count"), "-5")
    cli("run", "plans.py:questions", "--run-id", "q")
    assert Runs().get("q").outputs == {"ship": True, "count": -5}


def test_a_failure_is_brief_until_asked_for(cli):
    printed = cli("run", "plans.py:broken", "--run-id", "b", code=1).output
    assert "boom failed: ValueError: [/red] \\x1b[2J broke" in printed
    assert "Traceback" not in printed
    details = cli("show", "b", "--task", "boom").stdout
    assert "Traceback" in details
    assert "\x1b" not in printed + details + cli("why", "b", "boom").stdout


def test_retry_and_skip(cli):
    run = ("run", "plans.py:escalated", "--run-id", "e")
    cli(*run, code=3)
    cli("retry", request_id("boom"))
    cli(*run, code=3)
    cli("skip", request_id("boom"))
    cli(*run)
    task = Runs().get("e").tasks["boom"]
    assert (task.status, task.attempt) == ("skipped", 2)


def test_a_timer_suggests_waiting(cli):
    assert "--run-id t --wait" in cli("run", "plans.py:timer", "--run-id", "t", code=3).stdout


def test_inputs_follow_the_parameters_and_override_the_file(cli, project):
    (project / "in.json").write_text('{"n": 1, "flags": [true]}', encoding="utf-8-sig")
    pairs = ("--input", "code=true", "--input", "n=12")
    for source, stdin in (("in.json", None), ("-", '{"flags": [true]}')):
        result = cli("run", "plans:echo", "--inputs", source, *pairs, "--json", input=stdin)
        assert json.loads(result.stdout)["outputs"] == {"typed": ["true", 12, [True]]}


@given(st.text("0123456789.eE+- ") | st.sampled_from(["true", " true", "NaN", "1.10", "007"]))
def test_no_schema_loses_nothing_and_a_string_schema_keeps_text(text):
    value = read_value(text, Shape(None))
    assert text in (value, json.dumps(value))
    assert read_value(text, Shape({"type": ["string", "null"]})) == text


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("run nothing.py", "no file nothing.py"),
        ("run no.thing:plan", "no module 'no.thing'"),
        ("run plans.py", "plans.py:refund, plans.py:broken"),
        ("run plans.py:refnd", "did you mean 'refund'"),
        ("run plans.py:fetch", "is a function, not a Plan"),
        ("run plans.py:refund", "order_id"),
        ("run plans.py:refund --input order_id", "KEY=VALUE"),
        ("run plans.py:refund --input a=1 --input a=2", "given twice"),
        ("run plans.py:refund --inputs bad.json", "line 2"),
        ("run plans.py:refund --inputs none.json", "cannot read"),
        ("run plans.py:wide --store plans.py", "plans.py"),
        ("check crash.py", 'crash.py", line 2'),
        ("check syntax.py", 'syntax.py", line 1'),
        ("check exits.py", "__main__"),
        ("check invalid.py", "amount"),
        ("inbox --store missing.db", "no store"),
        ("show r", "no store"),
        ("approve abcd", "no store"),
        ("inbx", "did you mean 'inbox'"),
    ],
)
def test_bad_input_is_one_message_and_makes_no_store(cli, project, args, message):
    (project / "bad.json").write_text('{\n"a": }')
    (project / "crash.py").write_text("import json\n1 / 0")
    (project / "syntax.py").write_text("def (")
    (project / "exits.py").write_text("raise SystemExit(0)")
    (project / "invalid.py").write_text(
        "import agentic\nplan = agentic.Plan('p')\nplan.add('a', lambda amount: 1)"
    )
    result = cli(*args.split(), code=2)
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert "targets.py" not in result.stderr
    assert not result.stdout
    assert not list(project.glob("*.db"))


def test_targets_reach_siblings_and_their_package(cli, project):
    (project / "app").mkdir()
    (project / "app/names.py").write_text("NAME = 'only'")
    plan = "import agentic\nplan = agentic.Plan(NAME)\nplan.add('a', lambda: 1)"
    (project / "app/json.py").write_text(f"from names import NAME\n{plan}")
    assert "Plan only is valid" in cli("check", "app/json.py").stdout
    (project / "app/__init__.py").touch()
    (project / "app/flow.py").write_text(f"from .names import NAME\n{plan}")
    for target in ("app/flow.py", "app.flow"):
        assert json.loads(cli("check", target, "--json").stdout)["steps"] == ["a"]


def test_reading_and_dry_runs_make_no_store(cli, store_path):
    for command in ("inbox", "runs"):
        assert "empty" in cli(command).stdout
        assert json.loads(cli(command, "--json").stdout) == []
    preview = cli(*REFUND, "--input", "order_id=A", "--dry-run", "--json")
    assert json.loads(preview.stdout) == {"order": "run", "pay": "ask"}
    assert not store_path.exists()


def test_runs_filters(cli):
    cli("run", "plans.py:broken", "--run-id", "b", code=1)
    cli("run", "plans.py:timer", "--run-id", "t", code=3)

    def ids(*args):
        return [run["run_id"] for run in json.loads(cli("runs", "--json", *args).stdout)]

    assert ids() == ["t", "b"]
    assert ids("--status", "failed") == ids("--plan", "broken") == ["b"]
    assert ids("--limit", "1") == ["t"]
    assert "older runs" in cli("runs", "--limit", "1").stdout


def test_a_short_or_ambiguous_prefix_decides_nothing(cli, monkeypatch):
    ids = iter(["abcd00000001", "abcd00000002"])
    monkeypatch.setattr("agentic.intervention.decisions.new_request_id", lambda: next(ids))
    cli("run", "plans.py:questions", code=3)
    assert "too short" in cli("reject", "abc", code=2).stderr
    assert "abcd00000002" in cli("reject", "abcd", code=2).stderr
    assert len(HumanInterventionPortal().pending()) == 2


def test_printed_commands_hold_no_password():
    command = NextSteps("postgresql://app:p%40ss@db/plans").command("inbox")
    assert shlex.split(command)[-1] == "postgresql://app@db/plans"


def test_a_failure_of_several_lines_reads_as_one(cli, project):
    (project / "typed.py").write_text(
        "from agentic import Plan\n"
        "def count() -> int: return 'many'\n"
        "plan = Plan('p'); plan.add('count', count)"
    )
    assert "is not valid: - " in cli("run", "typed.py:plan", code=1).output

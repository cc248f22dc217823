import io
import logging
import subprocess
import sys

import pytest

from agentic import HumanInterventionPortal, Plan, PlanError, TaskLogger, ask, task

SCRIPT = """
import logging
from agentic import Plan, TaskLogger
logger = TaskLogger()
plan = Plan("p")
plan.add("step", lambda: 1)
def run(id): plan.run(run_id=id, observers=[logger])
"""
CONFIGURE = "logging.basicConfig(format='mine %(name)s %(levelname)s %(message)s');"
LINE = "[r] Task step transitioned from in_progress to completed"


def stderr_of(code):
    command = [sys.executable, "-c", SCRIPT + code]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def lines_of(plan, *inputs):
    stream = io.StringIO()
    plan.run(*inputs, run_id="r", observers=[TaskLogger(stream=stream)], check=False)
    return [line.split(" ", 1)[1] for line in stream.getvalue().splitlines()]


def test_lines_reach_stderr_with_no_logging_set_up():
    assert stderr_of("run('r')").count(LINE) == 1


@pytest.mark.parametrize("before", ["", "run('earlier');"])
def test_configured_logging_gets_each_line_once(before):
    lines = stderr_of(before + CONFIGURE + "run('r')").splitlines()
    assert [line for line in lines if LINE in line] == [f"mine agentic.tasks INFO {LINE}"]


@pytest.mark.parametrize(
    "silence", ["logging.getLogger('agentic').setLevel('WARNING');", "logging.disable();"]
)
def test_it_can_be_silenced(silence):
    assert stderr_of(silence + "run('r')") == ""


def test_a_given_logger_gets_records_with_fields(caplog):
    plan = Plan("100%s")
    plan.add("step", lambda: 1)
    with caplog.at_level(logging.INFO, "shop"):
        plan.run(run_id="r", observers=[TaskLogger(logging.getLogger("shop"))])
    assert [(r.name, r.run_id, r.task_id, r.getMessage()) for r in caplog.records[-2:]] == [
        ("shop", "r", "step", LINE),
        ("shop", "r", None, "[r] Run of 100%s is completed"),
    ]


def test_user_text_cannot_forge_a_line():
    def fail():
        raise ValueError("one\ntwo \x1b[2J %s")

    plan = Plan("p")
    plan.add("step", fail)
    lines = lines_of(plan)
    assert r"[r] Task step failed attempt 1: ValueError: one\ntwo \x1b[2J %s" in lines
    assert lines[-1] == "[r] Run of p is failed"


def test_requests_are_logged_and_values_are_not():
    def count(n: int) -> int:
        return n

    plan = Plan("p")
    echo = plan.add("echo", lambda text: text, text=plan.input["text"])
    plan.add("bad_input", count, n=echo.output)
    plan.add("bad_output", task(output_schema={"type": "integer"})(lambda: "private"))
    plan.add("ask", ask(echo.output), shown=echo.output)
    lines = lines_of(plan, {"text": "private"})
    portal = HumanInterventionPortal()
    (request,) = portal.pending()
    portal.answer(request.id, "private", by="on-call")
    lines += lines_of(plan)
    assert f"[r] Task ask needs a person: question request {request.id}" in lines
    assert f"[r] Task ask had request {request.id} resolved: answer by on-call" in lines
    assert any("bad_input failed" in line for line in lines)
    assert any("bad_output failed" in line for line in lines)
    assert "private" not in "".join(lines)


def test_a_stream_in_the_loggers_place_is_refused():
    with pytest.raises(PlanError, match="stream="):
        TaskLogger(sys.stdout)

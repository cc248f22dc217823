import asyncio
import json
import logging
import os
import subprocess
import sys
import threading

import pytest

from agentic import NotFound, Plan, Runs, flow, task
from tests.support import single

log = logging.getLogger("shop")


def messages(run, task_id=None):
    return [entry.message for entry in Runs().logs(run.run_id, task_id)]


def test_tasks_on_one_loop_keep_their_own_logs(caplog):
    async def count(n: int):
        for step in "ab":
            log.warning("%d%s", n, step)
            await asyncio.sleep(0)

    @flow
    def both():
        log.warning("the flow's own")
        [call.result() for call in [task(count).start(n) for n in (1, 2)]]

    run = both.run()
    assert [messages(run, id) for id in run.tasks] == [["1a", "1b"], ["2a", "2b"]]
    assert len(messages(run)) == 4
    assert len(caplog.records) == 5


def test_a_step_has_the_logs_of_the_tasks_inside_it():
    plan = Plan("p")
    plan.add("t2", lambda: log.warning("other"))
    plan.add("t", single(lambda: log.warning("inner")))
    plan.add("loop", lambda: log.warning("round")).until(lambda _: True)
    run = plan.run()
    assert messages(run, "loop") == ["round"]
    assert messages(run, "t") == ["inner"]
    with pytest.raises(NotFound, match="did you mean 't2'"):
        messages(run, "t22")


def test_what_a_filter_drops_or_redacts_is_not_stored():
    def redact(record):
        record.args = ("***",)
        return "card" in record.msg

    own = logging.Logger("own")
    own.addFilter(redact)
    run = single(lambda: own.warning("card %s", 4242) or own.warning("pin %s", 1)).run()
    assert messages(run) == ["card ***"]


def test_odd_messages_fail_no_task():
    def odd():
        own = logging.Logger("own")
        own.addHandler(logging.NullHandler())
        own.info("%d", "no number")
        own.info("\ud800\0")
        own.info("a" + "-" * 30_000 + "z")
        own.error("it broke", exc_info=KeyError("k"))

    surrogate, long, failure = messages(single(odd).run())
    assert surrogate == "\\ud800\0"
    assert long == "a" + "-" * 9999 + " [10,002 characters left out] " + "-" * 9999 + "z"
    assert failure == "it broke\nKeyError: 'k'"


def test_logs_are_stored_while_the_task_runs_and_outlast_its_timeout():
    seen, gate = threading.Event(), threading.Event()

    @task(timeout=1)
    def hang():
        log.warning("begun")
        if next(Runs().follow_logs("r")).message == "begun":
            seen.set()
        gate.wait(10)

    run = single(hang).run(run_id="r", check=False)
    gate.set()
    assert seen.is_set()
    assert [entry.message for entry in Runs().follow_logs("r")] == messages(run) == ["begun"]


def test_the_library_keeps_no_prints_and_deletes_logs_with_their_run(store_path):
    run = single(lambda: print("printed") or log.warning("logged")).run(run_id="r")
    assert messages(run) == ["logged"]
    Runs().delete("r")
    assert messages(single(lambda: None).run(run_id="r")) == []


NOISY = """
import logging
from agentic import Plan, secret

def noisy(key: str):
    logging.basicConfig(level="INFO")
    logging.info("logged")
    print("key:", key)
    print("\\x1b[2Jno end", end="")

plan = Plan("noisy")
plan.add("noisy", noisy, key=secret("KEY"))
"""


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_the_command_keeps_prints_once_and_masked(tmp_path, executor):
    def agentic(line):
        command = [sys.executable, "-m", "agentic", *line.split()]
        env = os.environ | {"KEY": "first line\nsecond line"}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    (tmp_path / "noisy.py").write_text(NOISY)
    ran = agentic(f"run noisy.py --run-id r --executor {executor}")
    assert "key: first line" in ran.stdout
    assert "INFO:root:logged" in ran.stderr
    stored = [json.loads(line)["message"] for line in agentic("logs r --json").stdout.splitlines()]
    assert stored == ["logged", "key: [secret KEY]", "\x1b[2Jno end"]
    assert "noisy  \\x1b[2Jno end" in agentic("logs r noisy --follow").stdout

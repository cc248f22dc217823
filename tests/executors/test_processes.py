import ctypes
import json
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from agentic import InputError, Plan, Runs, secret, task
from agentic.executors import ProcessExecutor
from tests.executors.work import block, is_gone, note, pids
from tests.support import failure_of, inc, run_script, script, single, until

AGENTIC = [str(Path(sys.executable).with_name("agentic"))]


def hang(log: str):
    helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    Path(log).write_text(f"{os.getpid()} {helper.pid}")
    helper.wait()


def test_a_timeout_kills_that_task_with_what_it_started_and_no_other(processes, tmp_path):
    hung, log, gate = tmp_path / "hung", tmp_path / "log", tmp_path / "gate"
    plan = single(task(hang, timeout=0.5), log=str(hung))
    plan.add("other", block, log=str(log), gate=str(gate))
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(plan.run, executor=processes, check=False)
        until(lambda: pids(hung) and all(map(is_gone, pids(hung))))
        gate.touch()
    assert running.result().tasks["t"].failure.type == "TimeoutError"
    assert [running.result().outputs["other"]] == pids(log)


def test_a_cancel_kills_the_task(processes, tmp_path):
    plan = single(hang, log=str(log := tmp_path / "log"))
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(plan.run, run_id="r", executor=processes)
        until(lambda: pids(log))
        Runs().cancel("r")
    assert running.result().status == "cancelled"
    until(lambda: all(map(is_gone, pids(log))))


def die(log: str):
    """In another way each time."""
    note(log)
    if len(pids(log)) == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    if len(pids(log)) == 2:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)
    os._exit(0)


def test_a_task_that_kills_its_process_is_cut_off_alone(processes, tmp_path):
    plan = Plan("p")
    plan.add("ordinary", die, log=str(tmp_path / "ordinary"))
    plan.add("once", task(die, once=True), log=str(tmp_path / "once"))
    plan.add("other", inc, n=1)
    result = plan.run(executor=processes)
    assert result.tasks["ordinary"].failure.type == "CutOff"
    assert [(request.task_id, request.kind) for request in result.requests] == [("once", "unknown")]
    assert [len(pids(tmp_path / name)) for name in ("ordinary", "once")] == [3, 1]
    assert (result.outputs["other"], result.tasks["other"].attempt) == (2, 1)


def test_an_idle_process_that_died_costs_no_task_and_shutdown_leaves_none(monkeypatch):
    with ProcessExecutor(1) as executor:
        os.kill(executor.submit(os.getpid).result(), signal.SIGKILL)
        pid = executor.submit(os.getpid).result()
        monkeypatch.setenv("LATE_TOKEN", "set after the start")
        plan = single(task(lambda token: len(token), once=True), token=secret("LATE_TOKEN"))
        assert plan.run(executor=executor).outputs["t"] == 19
    assert not psutil.pid_exists(pid)
    assert "shut down" in failure_of(single(inc, n=1), executor=executor).message
    with pytest.raises(InputError, match="max_workers"):
        ProcessExecutor(0)


SCRIPT = """
    from __future__ import annotations
    import os, re, sys, time
    from dataclasses import dataclass
    from decimal import Decimal
    from pathlib import Path
    from agentic import Plan, task
    from agentic.executors import ProcessExecutor

    @dataclass
    class Line:
        price: Decimal

    @dataclass
    class Order:
        lines: list[Line]

    @task(once=True)
    def work(order: Order, mode: str) -> Decimal:
        Path("log").write_text(str(os.getpid()))
        if mode == "spin":
            re.match("(a+)+$", "a" * 40 + "b")  # holds the GIL
        while mode == "wait" and not Path("gate").exists():
            time.sleep(0.01)
        print("from the task")
        return order.lines[0].price * 2

    plan = Plan("p")
    plan.add("t", work, order={"lines": [{"price": "1.5"}]}, mode=plan.input["mode"])
    if __name__ == "__main__":
        with ProcessExecutor(1) as executor:
            plan.run({"mode": sys.argv[1]}, run_id="r", executor=executor)
"""


def test_a_task_dies_with_its_driver_even_while_it_holds_the_gil(tmp_path):
    with subprocess.Popen([*script(tmp_path, SCRIPT), "spin"], cwd=tmp_path) as driver:
        try:
            [pid] = until(lambda: pids(tmp_path / "log"))
        finally:
            driver.kill()
    until(lambda: is_gone(pid))


def test_ctrl_c_lets_a_task_of_the_main_script_finish(tmp_path):
    command = [*script(tmp_path, SCRIPT), "wait"]
    with subprocess.Popen(command, cwd=tmp_path, process_group=0) as driver:
        try:
            until(lambda: pids(tmp_path / "log"))
            os.killpg(driver.pid, signal.SIGINT)
        finally:
            (tmp_path / "gate").touch()
    assert driver.returncode == -signal.SIGINT
    assert Runs().get("r").outputs["t"] == "3.0"


@pytest.mark.parametrize("name", ["orders.py", "my.orders.py"])
def test_the_command_line_runs_a_file_on_processes(tmp_path, name):
    script(tmp_path, SCRIPT, name)
    words = ["run", f"{name}:plan", "--input", "mode=go", "--executor", "processes:1", "--json"]
    done = run_script(AGENTIC, *words, cwd=tmp_path)
    assert json.loads(done.stdout)["outputs"] == {"t": "3.0"}, done.stderr
    assert "from the task" in done.stderr


@pytest.mark.parametrize("command", [["run", "p.py"], ["fork", "p.py", "r"], ["worker", "p.py"]])
def test_a_wrong_executor_is_refused_with_the_choices(command):
    from click.testing import CliRunner

    from agentic.cli import main

    result = CliRunner().invoke(main, [*command, "--executor", "processes:0"])
    assert result.exit_code == 2
    assert "dask:ADDRESS" in result.output

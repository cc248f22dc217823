"""Real processes, killed among the undos, and the commands that people use meanwhile."""

import json
import signal
import sys

import pytest

from agentic import Runs
from tests.support import run_script, script
from tests.undo.support import decide

TRIP = """
    import os, signal, sys
    from pathlib import Path
    from agentic import Plan, ask, flow, task

    def note(what):
        with open("ledger", "a") as ledger:
            print(what, file=ledger)
        if Path(f"kill {what}").exists():
            Path(f"kill {what}").unlink()
            os.kill(os.getpid(), signal.SIGKILL)

    def cancel(output: str) -> None:
        note(f"-{output}")

    @task(undo=cancel)
    def book(hotel: str) -> str:
        note(f"+{hotel}")
        return hotel

    graph, steps = Plan("graph"), []
    for hotel in "abc":
        steps.append(graph.add(hotel, book, hotel=hotel).after(*steps))
    graph.add("go", ask("Go?")).after(*steps)

    @flow
    def function() -> None:
        book("a"), book("b"), book("c")
        flow.ask("Go?")
"""


@pytest.fixture
def cli(tmp_path):
    script(tmp_path, TRIP, "trip.py")
    return lambda *args: run_script([sys.executable, "-m", "agentic"], *args, cwd=tmp_path)


@pytest.mark.parametrize("kind", ["graph", "function"])
def test_a_kill_in_a_task_and_another_in_an_undo_lose_and_repeat_nothing(cli, tmp_path, kind):
    def run():
        return cli("run", f"trip.py:{kind}", "--run-id", "r")

    (tmp_path / "kill +c").touch()
    (tmp_path / "kill -b").touch()
    assert run().returncode == -signal.SIGKILL
    assert Runs().cancel("r").status == "undoing"
    assert run().returncode == 3
    assert not decide(Runs().get("r"), "answer", "c").may_be_running
    assert run().returncode == -signal.SIGKILL
    waiting = run()
    assert waiting.returncode == 3 and "Not undone: " in waiting.stdout
    assert decide(Runs().get("r"), "answer", None).kind == "unknown"
    assert (run().returncode, Runs().get("r").status) == (1, "cancelled")
    assert (tmp_path / "ledger").read_text().split() == ["+a", "+b", "+c", "-c", "-b", "-a"]


def test_the_commands_tell_of_undos(cli):
    cli("run", "trip.py:graph", "--run-id", "r")
    cancelled = cli("cancel", "r", "--by", "ann")
    assert cancelled.returncode == 0 and "Run r is undoing" in cancelled.stdout
    assert "Undone: c, b, a" in cli("run", "trip.py:graph", "--run-id", "r").stdout
    assert "(undone)" in cli("show", "r").stdout
    assert json.loads(cli("show", "r", "--json").stdout)["tasks"]["a"]["undone"]
    assert "to undo a in a run that was to end as cancelled" in cli("why", "r", "a~undo").stdout
    assert "when ann cancelled the run" in cli("why", "r", "go").stdout

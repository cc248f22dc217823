"""A process that is killed in the midst of a turn's parallel tool calls."""

import os
import signal
from pathlib import Path

from tests.support import python_path, run_script, script

PROGRAM = """
    import asyncio, os, signal, sys
    from agentic import Runs
    from tests.integrations.pydantic.scripted import Script, agent_of, run

    def note(what):
        with open("log", "a") as log:
            print(what, file=log)

    def status(task):
        return Runs().get("r").tasks[task].status

    async def email() -> str:
        note("email")
        return "sent"

    async def search() -> str:
        note("search")
        await asyncio.sleep(60 if "first" in sys.argv else 0)
        return "found"

    async def refund() -> str:
        note("refund")
        while status("email") != "completed" or "search" not in open("log").read():
            await asyncio.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)

    model = Script([("email", {}), ("search", {}), ("refund", {})])
    agent = agent_of(model, email, search, refund, tool_options={"search": {"once": False}})
    for request in run(agent).requests:
        print(request.task_id, request.kind)
        from agentic import HumanInterventionPortal
        HumanInterventionPortal().answer(request.id, "paid")
    print(run(agent).output, len(model.asked), *model.told)
"""


def test_only_what_is_unfinished_and_safe_runs_again(tmp_path):
    command = script(tmp_path, PROGRAM)
    where = {
        "cwd": tmp_path,
        "env": os.environ | {"PYTHONPATH": python_path(Path(__file__).parents[3])},
    }
    assert run_script(command, "first", **where).returncode == -signal.SIGKILL
    resumed = run_script(command, **where)
    assert resumed.stdout == "refund unknown\nall done 1 sent found paid\n", resumed.stderr
    assert sorted((tmp_path / "log").read_text().split()) == ["email", "refund", "search", "search"]

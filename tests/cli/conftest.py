import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from agentic.cli import main
from tests.support import python_path

PLANS = """
import os, pathlib, pickle, subprocess, sys, time
from dataclasses import dataclass
from agentic import Approval, Context, Plan, ask, each, sleep, task

@dataclass
class Order:
    id: str
    total: float

def fetch(order_id: str) -> Order:
    print("fetching")
    return pickle.loads(pickle.dumps(Order(order_id, 500)))

@task(approval=True, verify=lambda output: True)
def pay(order_id: str, amount: float) -> str:
    return f"paid {amount} for {order_id}"

refund = Plan("refund")
order = refund.add("order", fetch, order_id=refund.input["order_id"])
refund.add("pay", pay, order_id=order.output["id"], amount=order.output["total"])

def boom():
    raise ValueError("[/red] \\x1b[2J broke")

broken = Plan("broken")
broken.add("boom", boom)

escalated = Plan("escalated")
escalated.add("boom", task(on_failure="ask")(boom))

questions = Plan("questions")
questions.add("ship", ask("Ship [/b]it\\x1b[2J?", schema={"type": "boolean"}), text="x" * 3000)
questions.add("count", ask("How many?", schema={"type": "integer"}))

pair = Plan("pair")
pair.add("pay", pay.with_options(approval=Approval(count=2)), order_id="A", amount=1)

def typed(code: str, n: int, flags: list[bool]):
    return [code, n, flags]

echo = Plan("echo")
echo.add("typed", typed, code=echo.input["code"], n=echo.input["n"], flags=echo.input["flags"])

def chatter():
    print("from the task")
    subprocess.run([sys.executable, "-c", "print('from its child')"])

noisy = Plan("noisy")
noisy.add("chatter", chatter)

def linger(ctx: Context):
    ctx.progress(3, 10)
    while not pathlib.Path("go").exists():
        time.sleep(0.01)

slow = Plan("slow")
slow.add("then", ask("Go on?")).after(slow.add("linger", linger))

wide = Plan("wide")
wide.add("item", lambda n: n, n=each(range(300)))

timer = Plan("timer")
timer.add("nap", sleep(3600))
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The current directory, with plans.py in it. What a target adds to Python is undone."""
    (tmp_path / "plans.py").write_text(PLANS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", python_path(Path(__file__).parents[2]))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def cli():
    def invoke(*args, code=0, input=None):
        result = CliRunner().invoke(main, args, input=input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture
def spawn():
    started = []

    def start(*args):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "agentic", *args]
        started.append(subprocess.Popen(command, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()

import pytest

from tests.support import run_script, script

SOURCE = """
from gevent import monkey
monkey.patch_all()

import asyncio, sys, time
import gevent
from agentic import Plan, task

begun = set()

async def meet(name: str) -> str:
    begun.add(name)
    while len(begun) < 2:
        await asyncio.sleep(0.01)
    return name

def run(name):
    plan = Plan("p")
    met = plan.add("meet", meet, name=name)
    plan.add("sync", lambda name: time.sleep(0.01) or name, name=met.output)
    plan.add("slow", task(lambda: time.sleep(60), timeout=0.05, on_failure="continue"))
    return plan.run(store=sys.argv[1]).outputs["sync"]

for _ in range(2):
    begun.clear()
    runs = [gevent.spawn(run, name) for name in "ab"]
    gevent.joinall(runs, timeout=30, raise_error=True)
    print(*(each.value for each in runs))
print(run("c"))
"""


@pytest.mark.parametrize("store", [":memory:", "runs.db"])
def test_two_runs_with_an_async_task_at_once_both_end(tmp_path, store):
    done = run_script(script(tmp_path, SOURCE), store, cwd=tmp_path)
    assert (done.stdout.split(), done.stderr) == (["a", "b", "a", "b", "c"], "")

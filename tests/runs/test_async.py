import asyncio
import contextvars
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from agentic import Context, Plan, RunFailed, Runs, each, task
from tests.support import boom, inc, single


def test_arun_keeps_async_tasks_on_the_callers_loop_and_blocking_ones_off_it():
    barrier, loops = threading.Barrier(3, timeout=30), []

    async def meet():
        loops.append(asyncio.get_running_loop())
        await asyncio.to_thread(barrier.wait)

    plan = Plan("p")
    plan.add("blocking", lambda n: barrier.wait(), n=each([1, 2]))
    plan.add("async", meet)

    async def main():
        return (await plan.arun()).status, loops == [asyncio.get_running_loop()]

    assert asyncio.run(main()) == ("completed", True)


def test_run_works_inside_a_running_loop():
    async def double(n: int) -> int:
        await asyncio.sleep(0)
        return 2 * n

    async def main():
        return single(double, n=2).run().outputs, single(lambda: double(3)).run().outputs

    assert asyncio.run(main()) == ({"t": 4}, {"t": 6})


def test_arun_raises_what_run_does():
    with pytest.raises(RunFailed) as caught:
        asyncio.run(single(boom).arun())
    assert str(caught.value.__cause__) == "boom"


def test_context_variables_reach_tasks():
    tenant = contextvars.ContextVar("tenant")

    async def later():
        return tenant.get()

    plan = Plan("p")
    plan.add("sync", lambda: tenant.get())
    plan.add("async", later)
    tenant.set("north")
    expected = {"sync": "north", "async": "north"}
    assert plan.run().outputs == asyncio.run(plan.arun()).outputs == expected


@pytest.mark.parametrize("moment", ["attempt", "back-off"])
def test_cancelling_arun_stops_it_and_leaves_it_resumable(moment):
    reached = threading.Event()

    @task(retries=3, retry_wait=0 if moment == "attempt" else 3600)
    async def work(ctx: Context):
        if ctx.attempt == 1 and moment == "attempt":
            reached.set()
            await asyncio.sleep(3600)
        if moment == "back-off":
            raise OSError

    def observer(event, task, *args):
        if task.status == "retrying":
            reached.set()

    async def main():
        running = asyncio.create_task(single(work).arun(run_id="r", observers=[observer]))
        await asyncio.to_thread(reached.wait, 30)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running

    asyncio.run(main())
    stopped = Runs().get("r")
    assert (stopped.status, stopped.tasks["t"].attempt) == ("running", 1)
    if moment == "attempt":
        assert single(work).run(run_id="r").tasks["t"].attempt == 2


@task(timeout=60)
def whereabouts(n: int, ctx: Context):
    return [n, ctx.task_id, ctx.output_of("a"), ctx.input["parameters"]]


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_any_executor_will_do(kind):
    plan = Plan("p")
    plan.add("t", whereabouts, n=plan.add("a", inc, n=1).output)
    plan.add("bad", boom)
    with kind(1) as executor, pytest.raises(RunFailed) as caught:
        plan.run(executor=executor)
    assert caught.value.result.outputs["t"] == [2, "t", 2, {"n": 2}]
    assert isinstance(caught.value.__cause__, RuntimeError)

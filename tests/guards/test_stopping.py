"""Which running tasks a driver waits for when it is told to stop."""

import asyncio
import threading

import pytest

from agentic import Context, Plan, Runs, RunWorker, task
from tests.support import single, until


def test_cancelling_arun_gives_up_on_ordinary_tasks_and_waits_for_once_tasks():
    both_run, is_given_up = threading.Barrier(3), threading.Event()

    def report(ctx: Context):
        both_run.wait(30)
        until(lambda: ctx.cancelled)
        is_given_up.set()

    def pay(ctx: Context):
        both_run.wait(30)
        is_given_up.wait(30)

    async def cancel():
        running = asyncio.create_task(plan.arun(run_id="r"))
        await asyncio.to_thread(both_run.wait, 30)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running

    plan = Plan("p")
    plan.add("report", report)
    plan.add("pay", task(pay, once=True))
    asyncio.run(cancel())
    assert Runs().get("r").outputs == {"pay": None}


def test_a_second_stop_ends_the_wait():
    may_end = threading.Event()

    def slow():
        worker.stop()
        worker.stop()
        may_end.wait(8)  # Within the time for which one stop would wait.

    plan = single(slow)
    plan.submit(run_id="r")
    worker = RunWorker(plan)
    worker.run()
    may_end.set()
    assert Runs().get("r").outputs == {}

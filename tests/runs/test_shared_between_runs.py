"""What runs share to save time and memory: a loop's waking, a driver's passes, a flow's steps."""

import asyncio
import threading
from concurrent.futures import Future

import pytest

from agentic import Plan, flow, task
from agentic.engine import driver
from agentic.engine.needs import Mailbox, Wait
from agentic.executors.loop import EventLoop
from tests.support import inc


def test_a_callback_that_raises_loses_no_other():
    async def main():
        running, called = asyncio.get_running_loop(), asyncio.Event()
        running.set_exception_handler(lambda *error: None)
        loop = EventLoop(running)
        loop.call_soon(lambda: 1 / 0), loop.call_soon(called.set)
        await asyncio.wait_for(called.wait(), 5)

    asyncio.run(main())


def test_a_loop_that_closed_before_its_waking_refuses_more():
    loop = EventLoop(closing := asyncio.new_event_loop())
    loop.call_soon(print), closing.close()
    with pytest.raises(RuntimeError, match="closed"):
        loop.call_soon(print)


def test_a_waking_during_a_turn_ends_the_next_wait(monkeypatch):
    monkeypatch.setattr(driver, "POLL_SECONDS", 3600)
    mailbox, ended = Mailbox(), threading.Event()

    def needs():
        for _ in range(3):
            mailbox.wake()
            # The driver hears of it before the wait begins.
            (done := Future()).set_result(None)
            yield done
            yield Wait(3600)
        ended.set()

    threading.Thread(target=driver.drive_here, args=(needs(), mailbox), daemon=True).start()
    assert ended.wait(10)


def test_a_new_run_gets_in_beside_a_full_pass_of_busy_ones(monkeypatch):
    monkeypatch.setattr(driver, "_FULL_PASS", 2)
    serving, began = driver.Driver(), []

    def needs(number):
        began.append(number)
        for _ in range(100):
            yield Wait(0)
        return len(began)

    seen = []
    for number in range(30):
        serving.add(driver.Driven(needs(number), Mailbox(), lambda count, _: seen.append(count)))
    serving.serve()
    assert seen == [30] * 30


@pytest.mark.parametrize("change", ["task", "graph"])
def test_a_run_gets_its_own_step_while_another_holds_one_of_that_name(change):
    graph = Plan("inner")
    graph.add("one", inc, n=0)
    work = {"old": task(lambda: "old"), "new": task(lambda: "new")}

    @task
    def run_another():
        graph.add("two", inc, n=1)
        return outer.run({"which": "new"}).output

    @flow
    def outer(which):
        output = flow.step("work", work[which]) if change == "task" else graph.start().result()
        return run_another() if which == "old" else output

    expected = "new" if change == "task" else {"one": 1, "two": 2}
    assert outer.run({"which": "old"}).output == expected

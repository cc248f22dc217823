"""What goes wrong in other engines' workflows, and must not here."""

import asyncio
import gc
import os
import signal
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from pydantic import SecretStr

from agentic import (
    Context,
    InputError,
    LimitError,
    PlanChanged,
    RunBusy,
    RunFailed,
    Runs,
    RunWorker,
    TaskFailed,
    flow,
    secret,
    task,
)
from agentic.engine.flows import function
from agentic.engine.steps import group
from agentic.testing import Recorder, ScriptedPerson, answer, check_replay
from tests.durability.faults import assert_sound
from tests.support import Log, run_script, script, statuses, until


@task
def echo(value):
    return value


@task(approval=True)
def pay(amount: int) -> int:
    return amount


def settle(a_flow, portal, run_id="r"):
    while (result := a_flow.run(run_id=run_id)).status == "waiting":
        portal.answer(result.requests[0].id, True)
    return result


# Replay


@pytest.mark.parametrize("how", ["gather", "wait", "as_completed", "group"])
def test_calls_that_fail_together_give_the_same_error_each_time(portal, how):
    seen, together = [], threading.Barrier(4)

    @task
    def fail(n: int) -> int:
        together.wait(30)
        raise ValueError(n)

    async def first_error():
        if how == "gather":
            await asyncio.gather(*map(fail, range(4)))
        if how == "group":
            async with asyncio.TaskGroup() as group:
                for n in range(4):
                    group.create_task(fail(n))
        calls.extend(fail.start(n) for n in range(4))
        if how == "wait":
            done, _ = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
            raise ValueError(sorted(call.id for call in done))
        await next(iter(asyncio.as_completed(calls)))

    @flow
    async def failing() -> None:
        calls.clear()
        try:
            await first_error()
        except* ValueError as errors:
            seen.append(errors.exceptions[0].args)
        await asyncio.gather(*calls, return_exceptions=True)
        await echo(str(seen[-1])), await flow.ask("Go?"), await flow.ask("Sure?")

    calls = []
    assert settle(failing, portal).status == "completed"
    assert len(seen) == 3 and seen == seen[:1] * 3


def test_a_worker_does_not_spin_on_a_flow_that_took_another_path(portal):
    entered = []

    @flow
    def unsteady() -> None:
        entered.append(1)
        echo(str(uuid.uuid4()))
        flow.ask("Go?")

    portal.answer(unsteady.run(run_id="r").requests[0].id, True)
    assert RunWorker(unsteady).run_until_idle()
    assert (len(entered), [*Runs().get("r").tasks]) == (2, ["echo", "ask"])


def test_an_async_loop_asks_five_times_and_a_finished_run_is_not_entered(portal):
    rounds, entered = [], []

    @flow
    async def asking() -> int:
        entered.append(1)
        for _ in range(5):
            await flow.step("round", lambda: rounds.append(1))
            await flow.ask("Again?")
        return len(rounds)

    assert (settle(asking, portal).output, len(entered)) == (5, 6)
    assert (asking.run(run_id="r").output, len(entered)) == (5, 6)


@pytest.mark.parametrize(("answered", "taken"), [("", "new"), ("a", "old"), ("b", "old")])
def test_a_patch_in_parallel_branches_has_one_answer(portal, answered, taken):
    def version(is_patched):
        async def branch(name):
            await flow.ask(name)
            path = await echo("new") if is_patched and flow.patched("echo") else "old"
            await flow.ask(f"{name} again")
            return path

        async def branches():
            return await asyncio.gather(branch("a"), branch("b"))

        return flow(branches)

    for request in version(False).run(run_id="r").requests:
        if request.question == answered:
            portal.answer(request.id, True)
    version(False).run(run_id="r")
    assert settle(version(True), portal).output == [taken] * 2


def test_a_run_that_rests_past_a_patch_with_no_later_call_keeps_the_old_path(portal):
    def version(is_patched):
        def asking():
            question = flow.ask.start("Go?")
            return [is_patched and flow.patched("p"), question.result()]

        return flow(asking)

    version(False).run(run_id="r")
    assert settle(version(True), portal).output == [False, True]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("is_in_cycle", [False, True])
@pytest.mark.parametrize("holder", ["generator", "object", "async generator", "asyncio task"])
def test_what_a_dropped_function_leaves_behind_starts_nothing(holder, is_in_cycle):
    effects, cleaned = [], []
    stop = task(lambda: effects.append("stopped"))

    def clean_up():
        cleaned.append(1)
        return stop()

    def generator():
        try:
            yield
        finally:
            clean_up()

    class Machine:
        def __del__(self):
            clean_up()

    async def async_generator():
        try:
            yield
        finally:
            await clean_up()

    async def background():
        try:
            await asyncio.Event().wait()
        finally:
            await clean_up()

    def in_sync():
        held = [generator() if holder == "generator" else Machine()]
        held += [holder == "generator" and next(held[0]), is_in_cycle and held]
        flow.ask("Go?")

    async def in_async():
        is_task = holder == "asyncio task"
        held = [asyncio.create_task(background()) if is_task else async_generator()]
        held += [is_task or await anext(held[0]), is_in_cycle and held]
        await flow.ask("Go?")

    assert flow(in_async if "async" in holder else in_sync).run().status == "waiting"
    until(lambda: gc.collect() * 0 or cleaned)
    # This run's task comes after whatever the loop still had to do.
    flow(lambda: flow.step("last", task(asyncio.sleep), delay=0), name="last")()
    assert effects == []


def test_outside_the_collector_a_closing_generator_makes_a_plain_call():
    def generator():
        try:
            yield
        finally:
            seen.append(echo(1))

    seen = [flow(lambda: echo(0))()]
    next(closing := generator())
    closing.close()
    assert seen == [0, 1]


def test_an_async_flow_loses_no_call_that_it_did_not_wait_for():
    @flow
    async def hasty(is_forgotten: bool) -> None:
        call = echo(1)
        assert is_forgotten or asyncio.create_task(call)

    assert hasty.run({"is_forgotten": False}).outputs == {"echo": 1}
    with pytest.raises(RunFailed, match=r"echo.*never awaited"):
        hasty.run({"is_forgotten": True})


def test_a_failure_that_leaves_a_task_group_is_its_tasks():
    @flow
    async def grouped() -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(flow.step("bad", lambda: 1 // 0))

    with pytest.raises(RunFailed, match="at task 'bad': ZeroDivisionError"):
        grouped.run()


@pytest.mark.parametrize("words", ["at most 20 recursive", "limit of 200 tasks"])
def test_a_runaway_meets_a_stated_limit(words, monkeypatch):
    monkeypatch.setattr(function, "MOST_RECURSIVE", 20)
    monkeypatch.setattr(group, "MAX_TASKS", 200)

    @flow
    def runaway() -> None:
        while "tasks" in words:
            echo(1)
        echo(1), runaway.start(), runaway.start().result()

    with pytest.raises(RunFailed, match=words) as raised:
        runaway.run()
    assert isinstance(raised.value.__cause__, LimitError)


KILLED = """
    import asyncio, pathlib, sys, time
    from agentic import flow, task

    def note(line):
        with open("effects", "a") as file:
            file.write(line + "\\n")

    @task
    def look(n: int) -> int:
        note(f"look {n}")
        return n

    @task(once=True)
    def pay(n: int) -> int:
        note(f"pay {n}")
        while n == 2:
            time.sleep(1)
        return n

    @flow
    async def paying() -> int:
        winner = await flow.first(look.start(10), look.start(11))
        await asyncio.gather(look(12), look(13), flow.step("winner", look, n=await winner + 10))
        return sum([await pay(n) for n in range(4)])

    print(paying.run(run_id="r").output)
"""


def test_a_killed_flow_repeats_nothing_under_another_hash_seed(portal, tmp_path):
    command, effects = script(tmp_path, KILLED), tmp_path / "effects"

    def seeded(seed):
        return {"cwd": tmp_path, "env": os.environ | {"PYTHONHASHSEED": str(seed)}}

    with subprocess.Popen(command, **seeded(1)) as process:
        try:
            until(lambda: effects.exists() and "pay 2" in effects.read_text())
        finally:
            process.send_signal(signal.SIGKILL)
    assert run_script(command, **seeded(2)).stdout == "None\n"
    [request] = portal.pending()
    assert (request.kind, request.task_id) == ("unknown", "pay#3")
    portal.answer(request.id, 2)
    assert run_script(command, **seeded(3)).stdout == "6\n"
    lines = effects.read_text().splitlines()
    assert len(lines) == len(set(lines)) == 9
    assert_sound(portal.store, "r")


# Resuming and approvals


def test_a_pause_in_a_sub_flow_repeats_no_task_that_returned_none(portal):
    calls = []
    note = task(lambda: calls.append(1))
    inner = flow(lambda: [note(), flow.ask("Go?")], name="inner")
    outer = flow(lambda: [note(), inner(), inner()], name="outer")
    assert (settle(outer, portal).output, len(calls)) == ([None, *[[None, True]] * 2], 3)


def test_one_of_two_drivers_is_told_that_the_run_is_busy():
    began, may_end = threading.Event(), threading.Event()
    slow = flow(lambda: flow.step("slow", lambda: (began.set(), may_end.wait(30))[1]), name="slow")
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(slow.run, run_id="r")
        assert began.wait(30)
        with pytest.raises(RunBusy):
            slow.run(run_id="r")
        may_end.set()
        assert first.result().output is True


def test_equal_approvals_get_their_own_answers_in_any_order(portal):
    @flow
    def thrice() -> list[int]:
        return [call.result() for call in [pay.start(5) for _ in range(3)]]

    requests = thrice.run(run_id="r").requests
    with pytest.raises(InputError):
        portal.approve(requests[0].id, {"amount": "much"})
    for amount, request in reversed([*enumerate(requests)]):
        portal.approve(request.id, {"amount": amount})
        result = thrice.run(run_id="r")
    assert result.output == [0, 1, 2]


def test_nobody_is_asked_about_invalid_parameters(portal):
    with pytest.raises(RunFailed, match="amount"):
        flow(lambda: pay("much"), name="paying").run()
    assert portal.pending() == []


@pytest.mark.parametrize("is_decided", [False, True])
def test_a_call_that_was_asked_about_never_runs_unasked(portal, is_decided):
    paid = []

    def paying(approval):
        pay = task(lambda: paid.append(1), approval=approval)
        return flow(lambda: flow.step("pay", pay), name="paying")

    [request] = paying(True).run(run_id="r").requests
    if is_decided:
        portal.reject(request.id)
    assert paying(False).run(run_id="r").status == ("rejected" if is_decided else "waiting")
    assert paid == []


def test_an_approval_does_not_pass_to_other_parameters(portal):
    portal.approve(flow(lambda: pay(5), name="paying").run(run_id="r").requests[0].id)
    with pytest.raises(PlanChanged, match="another amount"):
        flow(lambda: pay(500), name="paying").run(run_id="r")


def test_sub_flows_need_no_slot_of_their_own():
    inner = flow(lambda n: echo(n), name="inner")
    outer = flow(lambda: [c.result() for c in [inner.start(n % 3) for n in range(40)]], name="o")
    assert outer.run(concurrency=1).output == [n % 3 for n in range(40)]


# Data


def test_values_have_the_same_type_live_and_on_replay():
    Values = tuple[set[int], datetime, Decimal, uuid.UUID, dict[int, str], int]
    values = ({1}, datetime(2030, 1, 1, tzinfo=UTC), Decimal("1.10"), uuid.uuid4(), {1: "a"}, 2**70)

    @task
    def same(given: Values) -> Values:
        return given

    @flow
    def typed() -> bool:
        got = same(same(values))
        assert got == values and [*map(type, got)] == [*map(type, values)]
        return flow.ask("Go?")

    assert check_replay(typed, observers=[ScriptedPerson({"*": answer(True)})]).output is True


@pytest.mark.parametrize("value", [float("nan"), object()])
@pytest.mark.parametrize("where", ["parameter", "output", "result"])
def test_what_cannot_be_stored_is_refused_and_the_run_stays_readable(portal, where, value):
    bodies = {
        "parameter": lambda: echo(value),
        "output": lambda: flow.step("make", lambda: value),
        "result": lambda: value,
    }
    assert flow(bodies[where], name="odd").run(run_id="r", check=False).status == "failed"
    assert_sound(portal.store, "r")


def test_a_secret_in_an_error_reaches_neither_the_flow_nor_the_store(portal, monkeypatch):
    monkeypatch.setenv("KEY", "s3cr3t-value")

    @task
    def sign(key: SecretStr) -> None:
        error = PermissionError(f"bad key {key.get_secret_value()}")
        error.key = [key.get_secret_value()]
        raise error

    @flow
    def signing(key: SecretStr) -> str:
        try:
            return sign(key)
        except PermissionError as error:
            return repr([error, str(error), error.args, getattr(error, "key", None)])

    assert "bad key" in signing.run({"key": secret("KEY")}, run_id="r").output
    assert "s3cr3t" not in str(portal.store.read("r"))


def test_changing_a_value_in_place_changes_nothing_stored(portal):
    @flow
    def meddling(given: list) -> list:
        call = echo.start(given)
        given.append("after the call")
        call.result().append("after the result")
        flow.ask("Go?")
        return call.result()

    meddling.run({"given": [1]}, run_id="r")
    assert settle(meddling, portal).output == [1]


# Retries, timeouts and cancels


def test_a_timeout_is_caught_on_time_and_the_late_result_is_dropped():
    may_end = threading.Event()

    @flow
    def impatient() -> str:
        try:
            return flow.step("slow", task(lambda: may_end.wait(30) and "late", timeout=0.05))
        except TaskFailed as error:
            may_end.set()
            return echo(error.failure.type)

    assert "Time" in impatient.run(concurrency=1).output


def test_a_cancel_from_outside_ends_running_waiting_and_nested_calls(portal):
    @task
    def cancelling(context: Context) -> None:
        until(portal.pending)
        Runs().cancel("r")
        until(lambda: context.cancelled)

    inner = flow(lambda: [flow.ask.start("Go?").id, cancelling(), echo(1)], name="inner")
    result = flow(lambda: [inner(), echo(2)], name="outer").run(run_id="r")
    assert (result.status, portal.pending()) == ("cancelled", [])
    assert statuses(result).keys() == {"inner/ask", "inner/cancelling"}
    assert set(statuses(result).values()) <= {"cancelled", "completed"}


def test_an_asyncio_cancel_stops_the_run_and_it_resumes():
    async def main():
        began = asyncio.Event()

        @task
        async def slow(context: Context) -> int:
            began.set()
            await asyncio.sleep(60 if context.attempt == 1 else 0)
            return context.attempt

        @flow
        async def waiting() -> int:
            return await slow()

        running = asyncio.create_task(waiting.arun(run_id="r"))
        await began.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        # The sync way in works under a running loop too.
        return waiting.run(run_id="r").output

    assert asyncio.run(main()) == 2


def test_each_change_is_heard_once_across_a_pause(portal):
    @task(retries=2, retry_wait=0)
    def flaky(context: Context) -> int:
        return 1 // (context.attempt == 3)

    def broken(*event):
        raise RuntimeError

    log, recorder = Log(), Recorder()
    settle(flow(lambda: [flaky(), flow.ask("Go?")], observers=[broken, log, recorder]), portal)
    assert recorder.statuses("flaky") == [
        *["in_progress", "retrying"] * 2,
        "in_progress",
        "completed",
    ]
    assert recorder.statuses("ask") == ["waiting", "completed"]

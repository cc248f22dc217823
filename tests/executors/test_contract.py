"""What holds on every executor, as far as each allows."""

from __future__ import annotations

import asyncio
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentic import Context, Kernel, Plan, RunFailed, Runs, each, secret, task
from agentic.stores import MemoryStore
from examples import batch_extraction
from tests.executors.work import SECRET, block, note, on, pids
from tests.support import echo, failure_of, inc, single, until

LIVE = on("threads", "thread_pool", "processes", "dask")
AWAY = on("process_pool", "processes", "dask")
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("abé"), inner),
    max_leaves=5,
)


@settings(max_examples=5)
@given(values=st.lists(JSON, max_size=4))
def test_values_come_back_unchanged_and_in_order(executor, values):
    plan = single(echo, value=each(values))
    assert plan.run(executor=executor, store=MemoryStore()).outputs["t"] == values


def test_equal_calls_each_run(executor, tmp_path):
    single(note, path=each([str(tmp_path / "log")] * 4)).run(executor=executor)
    assert len(pids(tmp_path / "log")) == 4


def test_lambdas_closures_local_types_and_async_tasks_run(executor):
    @dataclass
    class Price:
        amount: Decimal

    lock = threading.Lock()  # noqa: F841 (a word in a hint must not bring it along)

    @task
    def quote() -> Price:
        return Price(Decimal("1.10") * factor)

    async def double(price: Price, mode: Literal["lock"] = "lock") -> str:
        await asyncio.sleep(0)
        return str(price.amount + quote().amount)

    factor, plan = 3, Plan("p")
    doubled = plan.add("double", double, price=plan.add("quote", quote).output)
    plan.add("t", lambda text: text * factor, text=doubled.output)
    assert plan.run(executor=executor).outputs["t"] == "6.60" * 3


def test_the_context_has_the_envelope_dependencies_tokens_and_citations(executor):
    def look(n: int, id: str, ctx: Context):
        ctx.use_tokens(7)
        ctx.cite(id)
        return [ctx.task_id, ctx.attempt, ctx.input["parameters"]["n"], ctx.output_of("a")]

    def plan(id, **options):
        plan = Plan("p")
        plan.add("t", task(look, **options), n=plan.add("a", inc, n=1).output, id=id)
        return plan

    store = MemoryStore()
    options = {"executor": executor, "store": store}
    id = Kernel(store=store).write("tool", "percepts", "COMMIT", "rate", {}, "elsewhere").id
    assert plan(id).run(run_id="r", **options).outputs["t"] == ["t", 1, 2, 2]
    assert id in [record.id for record in Runs(store).why("r", "t")]
    assert failure_of(plan(id, token_limit=6), **options).type == "TokenLimitExceeded"
    assert failure_of(plan(id[:-1] + "9"), **options).type == "NotFound"


@LIVE
def test_live_events_arrive_in_order_and_any_output_can_be_read(executor):
    def chatty(ctx: Context):
        for n in range(20):
            ctx.emit(n)
        ctx.progress(1, 2)
        with pytest.raises(LookupError, match="nobody"):
            ctx.output_of("nobody")
        return ctx.output_of("a")

    plan, heard = Plan("p"), []
    plan.add("t", chatty).after(plan.add("b", inc, n=plan.add("a", inc, n=1).output))
    result = plan.run(executor=executor, observers=[lambda *event: heard.append(event)])
    assert result.outputs["t"] == 2
    live = [tuple(args) for kind, _, *args in heard if kind in ("chunk", "progress")]
    assert live == [*((n,) for n in range(20)), (1, 2)]


@LIVE
def test_a_once_task_hears_of_a_cancel_and_its_result_is_kept(executor, tmp_path):
    @task(once=True)
    def patient(log: str, ctx: Context):
        note(log)
        return until(lambda: ctx.cancelled)

    with ThreadPoolExecutor(1) as thread:
        plan = single(patient, log=str(tmp_path / "log"))
        running = thread.submit(plan.run, run_id="r", executor=executor)
        until(lambda: pids(tmp_path / "log"))
        Runs().cancel("r")
        assert running.result().tasks["t"].output is True


@on("thread_pool", "process_pool", "processes", "dask")
def test_a_cancel_withdraws_a_queued_once_task(executor, tmp_path):
    log, gate = str(tmp_path / "log"), tmp_path / "gate"
    busy = [executor.submit(block, log, str(gate)) for _ in range(2)]
    until(lambda: len(pids(log)) == 2)

    def cancel(event, task, *args):
        if args == ("pending", "in_progress"):
            Runs().cancel("r")

    plan = single(task(note, once=True), path=log)
    result = plan.run(run_id="r", executor=executor, observers=[cancel])
    gate.touch()
    assert all(future.result() for future in [*busy, executor.submit(os.getpid)])
    assert (result.tasks["t"].status, len(pids(log))) == ("cancelled", 2)


class Picky(ValueError):
    def __init__(self, *, code):
        super().__init__(f"code {code}")
        self.code, self.lock = code, threading.Lock()


class Wordy(OSError):
    def __init__(self, code):
        super().__init__(f"code {code}")
        self.code = code


@pytest.mark.parametrize("kind", ["picky", "wordy", "local"])
def test_awkward_exceptions_keep_type_message_traceback_and_retries(executor, kind):
    class Local(Picky):
        pass

    cls = {"picky": Picky, "wordy": Wordy, "local": Local}[kind]

    @task(retries=1, retry_wait=0, retry_on=cls)
    def raising():
        raise cls(code=7)

    with pytest.raises(RunFailed) as caught:
        single(raising).run(executor=executor)
    failed, cause = caught.value.result.tasks["t"], caught.value.__cause__
    assert (failed.attempt, failed.failure.type) == (2, cls.__name__)
    assert failed.failure.message == str(cause) == "code 7"
    assert "in raising" in failed.failure.traceback
    assert (type(cause), cause.code) == (cls, 7)


def test_a_secret_reaches_the_task_and_nothing_else(executor, store_path):
    def leak(token: str, ctx: Context):
        ctx.emit(token)
        raise Picky(code=f"{token} {len(token)}")

    heard, plan = [], single(leak, token=secret("EXECUTOR_TEST_TOKEN"))
    with pytest.raises(RunFailed) as caught:
        plan.run(executor=executor, observers=[lambda *event: heard.append(event)])
    cause = caught.value.__cause__
    assert str(cause) == f"code [secret EXECUTOR_TEST_TOKEN] {len(SECRET)}"
    assert SECRET not in repr([heard, vars(cause)])
    assert SECRET.encode() not in store_path.read_bytes()


@on("thread_pool", "process_pool", "processes", "dask")
def test_time_in_the_queue_is_no_part_of_a_timeout(executor, tmp_path):
    log, gate = str(tmp_path / "log"), tmp_path / "gate"
    for _ in range(2):
        executor.submit(block, log, str(gate))
    until(lambda: len(pids(log)) == 2)
    threading.Timer(0.7, gate.touch).start()
    assert single(task(inc, timeout=0.5), n=1).run(executor=executor).outputs["t"] == 2


def test_a_once_task_that_times_out_goes_to_a_person(executor, tmp_path):
    log, gate = str(tmp_path / "log"), tmp_path / "gate"
    plan = single(task(block, once=True, timeout=0.2), log=log, gate=str(gate))
    [request] = plan.run(executor=executor).requests
    gate.touch()
    assert (request.kind, request.failure.type) == ("unknown", "TimeoutError")


@on("threads", "dask")
def test_an_async_task_is_cancelled_at_its_timeout(executor, tmp_path):
    @task(timeout=0.3)
    async def slow(log: str):
        try:
            await asyncio.sleep(100)
        finally:
            note(log)

    log = str(tmp_path / "log")
    assert failure_of(single(slow, log=log), executor=executor).type == "TimeoutError"
    until(lambda: pids(log))


class Unloadable:
    def __reduce__(self):
        return __import__, ("a_module_that_workers_lack",)


@AWAY
@pytest.mark.parametrize(
    ("held", "cause"), [(threading.Lock(), "cannot be sent"), (Unloadable(), "workers_lack")]
)
def test_a_task_that_cannot_cross_fails_and_asks_nobody(executor, held, cause):
    result = single(task(lambda: bool(held), once=True)).run(executor=executor, check=False)
    assert (result.status, result.requests) == ("failed", [])
    assert result.tasks["t"].failure.type == "NotStarted"
    assert cause in result.tasks["t"].failure.message


@AWAY
def test_resources_stay_behind_and_say_so(executor):
    def use(ctx: Context):
        assert ctx.kernel is None
        return ctx.resources.get("pool")

    failure = failure_of(single(use), executor=executor, resources={"pool": threading.Lock()})
    assert "resources (pool) stay in its own process" in failure.message


@on("processes", "dask")
def test_it_is_an_ordinary_executor_too(executor):
    assert list(executor.map(lambda n: n * n, range(4))) == [0, 1, 4, 9]
    assert isinstance(executor.submit(time.sleep, "long").exception(), TypeError)


@on("processes", "dask")
def test_the_batch_example_runs_unchanged(executor, tmp_path):
    for name, source in {"good": '"""Brew some tea."""', "terse": '"""Tea"""', "bad": "(("}.items():
        (tmp_path / f"{name}.py").write_text(source)
    result = batch_extraction.plan.run({"folder": str(tmp_path)}, executor=executor)
    draft = result.outputs["draft"]
    assert draft["summaries"] == {"good": "Brew some tea."}
    assert draft["failed"]["bad"].startswith("SyntaxError")
    assert [request.task_id for request in result.requests] == ["review[terse]"]


@AWAY
def test_a_process_keeps_one_event_loop_for_its_clients(executor):
    async def loop():
        found = vars(asyncio).setdefault("first_loop_of_a_test", asyncio.get_running_loop())
        return found is asyncio.get_running_loop()

    for _ in range(3):  # more than there are processes
        assert single(loop).run(executor=executor).outputs == {"t": True}

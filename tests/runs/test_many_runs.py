"""Many runs at once: one driver, shared commits, one loop, and no run at another's mercy."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import cache, wraps
from traceback import extract_stack

import pytest

from agentic import Context, Plan, Runs, RunWorker, StoreError, each, flow, task
from agentic.engine import claims, commits, driver, shared_driver, turns
from agentic.engine.needs import Mailbox, TakeClaim, Wait
from agentic.engine.sharing import Shared
from agentic.errors import ClaimLost
from agentic.executors.loop import callers_loop
from agentic.journal.writer import Journal
from agentic.stores import MemoryStore, SqliteStore
from tests.support import inc, single, until


def all_at_once(plan, count, **options):
    async def main():
        return await asyncio.gather(*(plan.arun(**options) for _ in range(count)))

    return asyncio.run(main())


def meeting(count, note=lambda: None):
    """A plan whose task ends once so many runs are inside it."""
    barrier = asyncio.Barrier(count)

    async def meet():
        if await barrier.wait() == 0:
            note()

    return single(meet)


def test_runs_take_no_thread_and_share_commits(store_path):
    class Counting(SqliteStore):
        commits = 0

        def shared_transaction(self, claims):
            self.commits += not self.in_transaction
            return super().shared_transaction(claims)

    threads, before = [], threading.active_count()
    plan = meeting(300, lambda: threads.append(threading.active_count()))
    with Counting(store_path) as store:
        assert {run.status for run in all_at_once(plan, 300, store=store)} == {"completed"}
    assert threads[0] - before < 50 and store.commits < 300


def test_runs_on_one_path_share_one_store():
    stores = set()

    async def note(ctx: Context):
        stores.add(ctx.kernel.store)

    plan = meeting(20)
    plan.add("note", note)
    all_at_once(plan, 20)
    [store] = stores
    with pytest.raises(StoreError, match="closed"):
        store.list_runs()


@pytest.mark.parametrize("fault", ["lost claim", "refused record"])
def test_one_turns_fault_fails_no_other_of_its_commit(fault):
    store = MemoryStore()
    journals = [Journal(store, id, store.claim(id)) for id in "abcde"]
    for journal in journals:
        payload = {
            "user_context": {1} if fault == "refused record" and journal is journals[3] else {}
        }
        journal.stage_for_run("run:context", payload)
    if fault == "lost claim":
        journals[3].claim.release()
    taken = [journal.turn() for journal in journals]
    commits.commit(store, taken)
    assert [turn.error is None for turn in taken] == [True, True, True, False, True]
    assert store.last_seqs(list("abcde")) == [1, 1, 1, 0, 1]
    assert isinstance(taken[3].error, ClaimLost) == (fault == "lost claim")


@pytest.mark.parametrize("kind", ["claim_many", "release_many"])
def test_runs_on_threads_share_their_claims_and_releases(kind):
    store, sizes = MemoryStore(), []
    shared = claims.take if kind == "claim_many" else claims.release
    usual = getattr(store, kind)

    def once_all_wait(many):
        if not sizes:
            until(lambda: len(many) + len(shared._queues[store].jobs) == 6)
        sizes.append(len(many))
        return usual(many)

    setattr(store, kind, once_all_wait)
    with ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(lambda n: single(inc, n=n).run(store=store), range(6)))
    assert [run.outputs["t"] for run in runs] == [1, 2, 3, 4, 5, 6]
    assert sum(sizes) == 6 and len(sizes) <= 2


def test_the_main_thread_does_no_others_work_since_a_signal_handler_may_raise_there():
    def work(store, jobs):
        if threading.current_thread() is threading.main_thread():
            raise TimeoutError

    store, shared = MemoryStore(), Shared(work)
    first, theirs, ours = (TakeClaim(store, id) for id in "abc")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(shared, store, [first]).result()
    shared._queues[store].jobs.append(theirs)
    shared(store, [ours])
    assert isinstance(ours.error, TimeoutError) and not theirs.is_done


def test_slow_turns_of_many_plans_do_not_each_hold_the_driver_up(monkeypatch):
    monkeypatch.setattr(shared_driver, "_SLOW_SECONDS", 60)
    inside, store, on_driver = threading.Barrier(30), MemoryStore(), []

    def block(value):
        on_driver.append(all(frame.name != "_advance_aside" for frame in extract_stack()))
        return inside.wait(30)

    plans = [Plan(f"p{n}") for n in range(30)]
    for plan in plans:
        plan.add("second", inc, n=plan.add("first", inc, n=0).output.apply(cache(block)))

    async def main():
        await asyncio.gather(*(plan.arun(store=store) for plan in plans))

    asyncio.run(main())
    assert sum(on_driver) <= 3


@pytest.mark.parametrize("where", ["observer", "apply"])
def test_code_that_blocks_a_turn_stalls_no_other_run(where):
    is_inside, may_go_on, store = threading.Event(), threading.Event(), MemoryStore()

    def block(*args):
        is_inside.set()
        assert may_go_on.wait(30)
        return 1

    slow = Plan("slow", observers=[block] if where == "observer" else [])
    n = slow.add("first", inc, n=0).output
    slow.add("second", inc, n=n.apply(block) if where == "apply" else n)

    async def main():
        blocked = [asyncio.create_task(slow.arun(store=store)) for _ in range(5)]
        await asyncio.to_thread(is_inside.wait)
        assert (await single(inc, n=1).arun(store=store)).outputs == {"t": 2}
        assert not any(run.done() for run in blocked)
        may_go_on.set()
        return await asyncio.gather(*blocked)

    assert [run.outputs["second"] for run in asyncio.run(main())] == [2] * 5


def test_one_loop_serves_every_run_of_a_process():
    loops = []

    async def note():
        loops.append(asyncio.get_running_loop())

    plan = single(note)
    for _ in range(2):
        plan.run(), plan.submit()
    RunWorker(plan).run_until_idle()
    assert (len(loops), len(set(loops))) == (4, 1)


def test_an_async_task_may_run_a_plan_of_async_tasks():
    async def inner():
        return 1

    async def outer():
        return single(inner).run().outputs["t"]

    assert single(outer).run().outputs == {"t": 1}


@pytest.mark.parametrize("is_callers_loop", [False, True])
def test_a_worker_opens_its_resources_on_its_tasks_loop(is_callers_loop):
    seen = []

    @asynccontextmanager
    async def resources():
        seen.append(asyncio.current_task())
        yield {"loop": asyncio.get_running_loop()}
        seen.append(asyncio.current_task())

    async def use(ctx: Context):
        return ctx.resources["loop"] is asyncio.get_running_loop()

    async def main():
        working = asyncio.create_task(worker.arun())
        await asyncio.to_thread(until, lambda: Runs().get("r").outputs)
        assert seen[0].get_loop() is asyncio.get_running_loop()
        working.cancel()
        await asyncio.wait([working])
        assert working.cancelled()

    worker = RunWorker(plan := single(use), resources=resources())
    plan.submit(run_id="r")
    asyncio.run(main()) if is_callers_loop else worker.run_until_idle()
    assert Runs().get("r").outputs == {"t": True} and seen == [seen[0]] * 2


def test_a_polite_stop_counts_as_no_cut(monkeypatch):
    monkeypatch.setattr(turns, "GRACE_SECONDS", 0)

    async def main():
        is_inside = asyncio.Event()

        async def long(ctx: Context):
            is_inside.set()
            await asyncio.sleep(30 if ctx.attempt < 5 else 0)

        for _ in range(4):
            running = asyncio.create_task(single(long).arun(run_id="r"))
            await is_inside.wait()
            is_inside.clear(), running.cancel()
            await asyncio.wait([running])
        return await single(long).arun(run_id="r")

    assert asyncio.run(main()).status == "completed"


def test_a_timeout_cancels_an_async_task_under_a_sync_decorator_and_lets_it_clean_up():
    seen = []

    async def slow():
        try:
            await asyncio.sleep(30)
            seen.append("effect")
        finally:
            await asyncio.sleep(1.2)
            seen.append("cleaned up")

    wrapped = wraps(slow)(lambda: slow())
    del wrapped.__wrapped__
    failure = single(task(wrapped, timeout=0.05)).run(check=False).tasks["t"].failure
    assert (failure.type, seen) == ("TimeoutError", ["cleaned up"])


def test_a_plan_that_is_built_for_each_run_leaves_nothing_behind():
    def objects_after(runs):
        for _ in range(runs):
            single(inc, n=1).run(store=MemoryStore())
        gc.collect()
        gc.collect()
        return sum(type(each).__name__ == "Registry" for each in gc.get_objects())

    before = objects_after(3)
    assert objects_after(30) < before + 30


def test_in_a_flood_the_first_runs_end_before_the_last_begin(monkeypatch):
    monkeypatch.setattr(driver, "_FULL_PASS", 2)
    monkeypatch.setattr(driver, "_FEWEST_ADMITTED", 1)
    served, order = driver.Driver(), []

    def needs(number):
        order.append(("began", number))
        yield Wait(0)
        order.append(("ended", number))

    for number in range(10):
        served.add(driver.Driven(needs(number), Mailbox(), lambda *end: None))
    served.serve()
    assert len(order) == 20 and order.index(("ended", 0)) < order.index(("began", 9))


@pytest.mark.parametrize("kind", ["graph", "sync", "async"])
def test_a_finished_run_lets_go_of_its_graph_and_resources_without_the_collector(kind):
    class Client:
        pass

    @flow
    def blocking():
        return flow.step("a", inc, n=1)

    @flow
    async def awaiting():
        return await flow.step("a", inc, n=1)

    graph = Plan("graph")
    graph.add("b", inc, n=each([graph.add("a", inc, n=1).output]))
    plan, client = {"graph": graph, "sync": blocking, "async": awaiting}[kind], Client()
    held = weakref.ref(client)
    gc.disable()
    try:
        result = plan.run(store=MemoryStore(), resources={"client": client})
        del client
        until(lambda: held() is None)
    finally:
        gc.enable()
    assert result.status == "completed"


def test_a_callback_that_raises_keeps_no_other_from_the_loop():
    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        loop, called = callers_loop(), asyncio.Event()
        loop.call_soon(lambda: 1 / 0)
        loop.call_soon(called.set)
        await asyncio.wait_for(called.wait(), 30)
        return loop

    closed = asyncio.run(main())
    closed._is_woken = True  # as when it closed with a callback waiting
    with pytest.raises(RuntimeError, match="closed"):
        closed.call_soon(print)

import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

from agentic import Plan, each
from agentic.executors import threads
from agentic.stores import MemoryStore
from tests.support import inc, single, until


def test_a_later_run_takes_an_idle_thread(monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 5)
    used, store = [], MemoryStore()
    plan = single(lambda: used.append(threading.current_thread()))
    for _ in range(2):
        idle = set(threading.enumerate())
        plan.run(store=store)
        until(lambda: threads.of_this_thread()._idle)
    assert used[1] in idle


def test_runs_called_from_different_threads_share_no_thread_local(monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 5)
    local = threading.local()

    def run_as(user):
        output = single(lambda: vars(local).setdefault("user", user)).run().outputs["t"]
        until(lambda: threads.of_this_thread()._idle)
        return output

    for user in ("finance", "support", "on-call"):
        with ThreadPoolExecutor(1) as caller:
            assert caller.submit(run_as, user).result() == user


def test_idle_threads_end(monkeypatch):
    monkeypatch.setattr(threads._callers, "threads", threads.Threads())
    used, together = [], threading.Barrier(8)

    def meet(n: int) -> int:
        used.append(threading.current_thread())
        return together.wait(30)

    plan = Plan("p")
    plan.add("meet", meet, n=each(range(8)))
    assert sorted(plan.run().outputs["meet"]) == list(range(8))
    until(lambda: not any(thread.is_alive() for thread in used))


def test_no_job_is_lost_to_a_thread_that_is_just_ending(monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 0.0002)
    plan, store = single(inc, n=1), MemoryStore()
    assert {plan.run(store=store).outputs["t"] for _ in range(500)} == {2}


def test_a_child_forked_beside_idle_threads_starts_its_own(monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 5)
    plan = single(inc, n=1)
    plan.run(store=MemoryStore())
    until(lambda: threads.of_this_thread()._idle)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            os._exit(
                9 if threads.of_this_thread()._idle else plan.run(store=MemoryStore()).outputs["t"]
            )
        finally:
            os._exit(9)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2

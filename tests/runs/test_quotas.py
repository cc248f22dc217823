import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from agentic import Context, InputError, NotFound, Plan, Quotas, Runs, each, task
from agentic.cli import main
from tests.support import script, single, until


def test_a_quota_is_reached_and_never_passed_across_runs():
    Quotas().set("api", 3)
    lock, running, most = threading.Lock(), [], []

    @task(tags=["api"])
    def call(n):
        with lock:
            running.append(n)
            most.append(len(running))
        until(lambda: 3 in most)
        time.sleep(0.005)
        running.pop()

    plan = single(call, n=each(range(10)))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: plan.run().status, range(4))) == {"completed"}
    assert (max(most), len(most)) == (3, 40)


def test_tasks_with_two_quotas_never_wait_for_each_other():
    for tag in "ab":
        Quotas().set(tag, 1)
    plan = Plan("p")
    for tags in ("ab", "ba", "a", "b"):
        plan.add(tags, task(lambda n: n, tags=list(tags)), n=each(range(3)))
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lambda _: plan.run().status, range(2))) == {"completed"}


def test_a_killed_process_frees_its_place_and_other_tasks_go_on_meanwhile(tmp_path):
    Quotas().set("api", 1)
    source = """
        import time
        from agentic import Plan, task
        plan = Plan("hog")
        plan.add("t", task(lambda: print("in", flush=True) or time.sleep(600), tags=["api"]))
        plan.run()
    """
    plan = single(task(lambda: 1, tags=["api"]))
    plan.add("free", lambda: 2)
    with (
        subprocess.Popen(script(tmp_path, source), stdout=subprocess.PIPE) as hog,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            hog.stdout.readline()
            running = pool.submit(plan.run, run_id="r", concurrency=1)
            until(lambda: [run for run in Runs().list(plan="single") if run.outputs])
            assert Runs().get("r").tasks["t"].status == "pending"
        finally:
            hog.kill()
        assert running.result(30).outputs == {"t": 1, "free": 2}


def test_bad_quotas_are_refused():
    for at_most in (0, 1.5, True, 1001):
        with pytest.raises(InputError):
            Quotas().set("api", at_most)
    with pytest.raises(NotFound):
        Quotas().clear("api")


def test_the_command_sets_lists_and_clears():
    def quota(*args):
        result = CliRunner().invoke(main, ["quota", *args])
        return result.exit_code, result.stdout.split()

    assert quota("api", "4") == quota() == (0, ["TAG", "AT", "MOST", "api", "4"])
    assert [quota(*args)[0] for args in (["api"], ["--clear"], ["api", "1", "--clear"])] == [2] * 3
    assert quota("api", "--clear", "--json") == (0, ["{}"])


@pytest.mark.parametrize("own_pool", [False, True])
def test_a_thread_past_its_timeout_keeps_its_place_until_it_returns(own_pool):
    store, may_return, order = Quotas().store, threading.Event(), []
    Quotas(store).set("api", 1)

    @task(tags=["api"], timeout=0.05, on_failure="continue")
    def slow():
        may_return.wait(30)
        order.append("slow")

    with ThreadPoolExecutor(2) as pool:
        first = single(slow).run(executor=pool if own_pool else None)
        assert first.tasks["t"].failure.type == "TimeoutError"
        plan = single(task(lambda: order.append("next"), tags=["api"]))
        plan.add("meanwhile", lambda: time.sleep(0.2) or may_return.set())
        assert plan.run(store=store).status == "completed"
    assert order == ["slow", "next"]


def test_a_thread_that_hangs_loses_its_place_in_the_end(monkeypatch):
    monkeypatch.setattr("agentic.engine.rules.quotas.PLACE_SECONDS", 0.1)
    Quotas().set("api", 1)
    may_return, returned = threading.Event(), []

    @task(tags=["api"], timeout=0.05, retries=1, retry_wait=0)
    def hangs_once(ctx: Context):
        if ctx.attempt == 1:
            may_return.wait(30)
        returned.append(ctx.attempt)

    assert (single(hangs_once).run().status, returned) == ("completed", [2])
    may_return.set()

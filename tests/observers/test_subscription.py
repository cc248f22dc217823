import asyncio
import signal
import threading
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentic import Background, Kernel, Plan, Runs, RunWorker, Subscription, ask, each, task
from agentic.observers import replays
from agentic.stores import MemoryStore, open_store
from agentic.testing import Recorder, ScriptedPerson, answer, approve
from tests.support import Log, echo, inc, run_script, script, single


def trail(recorder):
    return [
        (type, t.run_id, t.id, t.status, t.attempt, t.output, t.failure, t.updated_at, args)
        for type, t, args in recorder.events
    ]


def run_everything(store, *observers):
    plan = Plan("everything")
    items = plan.add("items", task(verify=bool)(echo), value=each(["a" * 2000, "b"]))
    plan.add("pay", task(approval=True)(echo), value=items.output)
    plan.add("bad", task(retries=1, retry_wait=0, on_failure="continue")(lambda: 1 / 0))
    plan.add("ship", ask("Ship?"))
    person = ScriptedPerson({"pay": approve(), "ship": answer(True)}, store)
    assert plan.run(store=store, observers=[*observers, person]).status == "completed"


@pytest.mark.parametrize("is_eager", [False, True])
def test_it_delivers_what_a_live_observer_heard(store_path, is_eager):
    live, stored = Recorder(), Recorder()
    with Subscription(store_path, "audit", stored) as feed:
        run_everything(store_path, live, *[lambda *event: feed.poll()] * is_eager)
        delivered = feed.poll()
        assert feed.poll() == 0
    assert is_eager or delivered == len(live.events) + len(live.run_changes)
    assert (trail(stored), stored.run_changes) == (trail(live), live.run_changes)


@settings(max_examples=25)
@given(st.sets(st.integers(0, 40)), st.lists(st.integers(0, 1), min_size=1, max_size=5))
def test_pollers_that_take_turns_and_fail_deliver_each_event_once(failing, turns):
    store, live, stored, calls = MemoryStore(), Recorder(), Recorder(), iter(range(1000))
    run_everything(store, live)

    def flaky(*event):
        if next(calls) in failing:
            raise OSError("down")
        stored.update(*event)

    pollers = [Subscription(store, "audit", flaky) for _ in range(2)]
    for n in range(len(failing) + 1):
        with suppress(OSError):
            pollers[turns[n % len(turns)]].poll()
    assert trail(stored) == trail(live)


@pytest.mark.parametrize("observer", ["write", "Background(write)"])
def test_a_killed_poller_loses_nothing(tmp_path, observer):
    live, heard = Log(), tmp_path / "heard"
    single(echo, value=each(range(150))).run(observers=[live])
    source = f"""
        import os, sys
        from agentic import Background, Subscription
        from agentic.observers import subscription
        subscription._SAVE_SECONDS = 0.001
        def write(event_type, task, *args):
            if task.id == sys.argv[2]:
                os.kill(os.getpid(), 9)
            with open(sys.argv[1], "a") as file:
                print(task.id, ">".join(args) if args[1:] else event_type, file=file)
        Subscription(None, "audit", {observer}).poll()
    """
    command = script(tmp_path, source)
    assert run_script(command, heard, "t[140]").returncode == -signal.SIGKILL
    assert run_script(command, heard, "").returncode == 0
    lines = heard.read_text().splitlines()
    assert [tuple(line.split()) for line in dict.fromkeys(lines)] == live
    assert lines.count("t[0] output_available") == 1


def test_a_second_poller_of_the_name_gets_nothing_meanwhile(store_path):
    single(inc, n=1).run()
    second, counts = Log(), []
    with (
        Subscription(store_path, "audit", second) as other,
        Subscription(store_path, "audit", lambda *event: counts.append(other.poll())) as first,
    ):
        assert (first.poll(), other.poll(), counts, second) == (3, 0, [0, 0, 0], [])


def test_foreign_traces_pruned_runs_and_reused_ids(store_path):
    heard = Recorder()
    with open_store(store_path) as store:
        Kernel(store=store).append("tool", "percepts", "COMMIT", "run:status", {}, "foreign")
        first, second = (Subscription(store, "audit", heard) for _ in range(2))
        single(ask("Go?")).run(run_id="r")
        first.poll()
        Runs(store).cancel("r")
        assert Runs(store).prune(0) == 1
        plan = Plan("new")
        plan.add("b", ask("Go?")).after(plan.add("a", inc, n=1))
        request = plan.run(run_id="r").requests[0]
        second.poll()
        ScriptedPerson({"b": answer(5)}).decide(request)
        plan.run(run_id="r")
        first.poll()
    assert [event.args for event in heard.of(type="output_available")] == [(2,), (5,)]


def test_a_run_pruned_in_the_middle_of_a_poll_is_passed_over():
    store, heard = MemoryStore(), []
    for id in "ab":
        single(inc, n=1).run(run_id=id, store=store)

    async def prune(event_type, task, *args):
        await asyncio.sleep(0)
        heard.append(task.run_id)
        Runs(store).prune(0)

    assert Subscription(store, "audit", prune).poll() == 3
    assert heard == ["a"] * 3


def test_a_poll_reads_no_old_record_and_an_idle_one_writes_nothing(monkeypatch):
    store, plan = MemoryStore(), Plan("p")
    plan.add("go", ask("Go?")).after(plan.add("items", echo, value=each(range(50))))
    request = plan.run(store=store).requests[0]
    feed = Subscription(store, "audit", Log())
    feed.poll()
    ScriptedPerson({"go": answer(1)}, store).decide(request)
    monkeypatch.setattr(store, "read", None)
    assert feed.poll() == 1
    for method in ("claim", "put_cursor", "transaction"):
        monkeypatch.setattr(store, method, None)
    assert feed.poll() == 0


def test_the_cache_is_bounded_and_a_forgotten_run_is_read_again(monkeypatch):
    monkeypatch.setattr(replays, "_CACHED_RECORDS", 1)
    store, live, stored, plan = MemoryStore(), Recorder(), Recorder(), single(ask("Go?"))
    feed = Subscription(store, "audit", Background(stored))
    for id in map(str, range(40)):
        plan.run(run_id=id, store=store, observers=[live])
    feed.poll()
    assert len(feed._replays._runs) == 16
    for run in Runs(store).list():
        ScriptedPerson({"t": answer(1)}, store).decide(run.requests[0])
        plan.run(run_id=run.run_id, store=store, observers=[live])
    feed.poll()
    assert trail(stored) == trail(live)


def test_follow_backs_off_and_recovers(caplog):
    store, waits, failures = MemoryStore(), [], [OSError("down")] * 4
    single(inc, n=1).run(store=store)

    def flaky(*event):
        if failures:
            raise failures.pop()

    class Stop(threading.Event):
        def wait(self, seconds):
            waits.append(seconds)
            if seconds == 1:
                self.set()

    Subscription(store, "audit", flaky).follow(Stop(), interval=1, longest_wait=10)
    assert (waits, len(caplog.records)) == ([2, 4, 8, 10, 1], 4)


def test_many_runs_at_once_are_not_read_again_for_each_event(monkeypatch):
    monkeypatch.setattr(replays, "_CACHED_RECORDS", 100)
    store, plan = MemoryStore(), Plan("chain")
    step = plan.add("0", inc, n=0)
    for number in range(1, 8):
        step = plan.add(str(number), inc, n=step.output)
    for _ in range(24):
        plan.submit(store=store)
    RunWorker([plan], store, concurrency=24).run_until_idle()
    read, real = [], store.read
    monkeypatch.setattr(store, "read", lambda *args: read.extend(got := real(*args)) or got)
    events = Subscription(store, "audit", Recorder()).poll()
    assert len(read) < events / 2


def test_a_run_whose_driver_died_is_forgotten_in_the_end(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(replays, "_CACHED_RECORDS", 10)
    feed = Subscription(store := MemoryStore(), "audit", Recorder())
    with pytest.raises(KeyboardInterrupt):
        single(interrupt).run(store=store, run_id="dead")
    feed.poll()
    assert list(feed._replays._running) == ["dead"]
    for _ in range(5):
        single(inc, n=1).run(store=store)
    feed.poll()
    assert not feed._replays._running

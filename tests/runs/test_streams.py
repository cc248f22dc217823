import asyncio
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentic import (
    Context,
    InputError,
    LimitError,
    NotFound,
    Plan,
    Runs,
    Subscription,
    ask,
    each,
    secret,
    strict_json,
    task,
)
from agentic.journal import names, streams
from agentic.operations.copying import copy_runs
from agentic.stores import MemoryStore, SqliteStore
from tests.support import script, single, until


def say(ctx: Context, words: list):
    for word in words:
        ctx.emit(word)


def values(chunks):
    return [chunk.value for chunk in chunks]


def said(run_id="r", store=None):
    return values(Runs(store).stream(run_id))


@pytest.fixture
def talking():
    """Starts a run that says "a", waits for the gate, says "z" and then does `last`."""
    gate = threading.Event()

    def start(last=lambda ctx: None, **options):
        def talk(ctx: Context):
            ctx.emit("a")
            assert gate.wait(30)
            ctx.emit("z")
            last(ctx)

        plan = single(task(talk, **options))
        pool.submit(plan.run, run_id=plan.submit(run_id="r"), check=False)
        return gate

    with ThreadPoolExecutor(1) as pool:
        yield start
        gate.set()


def test_attempts_are_told_apart_and_a_resume_emits_nothing_again():
    @task(retries=1, retry_wait=0)
    def write(ctx: Context):
        ctx.emit("Hel")
        if ctx.attempt == 1:
            raise OSError
        ctx.emit("lo")

    plan = Plan("p")
    plan.add("ok", ask("Good?")).after(plan.add("write", write))
    for _ in range(2):
        plan.run(run_id="r")
        stream = Runs().stream("r")
        found = [(chunk.task_id, chunk.attempt, chunk.value) for chunk in stream]
        assert found == [("write", 1, "Hel"), ("write", 2, "Hel"), ("write", 2, "lo")]
        assert stream.status == "waiting"


@pytest.mark.parametrize(
    ("last", "status"),
    [
        (lambda ctx: None, "completed"),
        (lambda ctx: 1 / 0, "failed"),
        (lambda ctx: (Runs().cancel("r"), until(lambda: ctx.cancelled)), "cancelled"),
    ],
)
def test_the_last_chunk_comes_before_the_end(talking, last, status):
    gate = talking(last)
    stream = Runs().stream("r")
    assert (next(stream).value, stream.status) == ("a", None)
    gate.set()
    assert (values(stream), stream.status) == (["z"], status)


def test_a_reader_stays_for_a_once_task_that_outlasts_the_cancel(talking):
    gate = talking(once=True)
    reader = streams.ChunkReader(Runs().store, "r", None)
    assert values(until(reader.read)) == ["a"]
    Runs().cancel("r")
    assert (reader.read(), reader.status) == ([], None)
    gate.set()
    assert said() == ["a", "z"]


def test_a_reader_of_a_cancelled_run_gives_up_on_a_stuck_driver(talking, monkeypatch):
    monkeypatch.setattr(streams, "_CANCEL_SECONDS", 0.1)
    talking(once=True)
    next(stream := Runs().stream("r"))
    Runs().cancel("r")
    assert (values(stream), stream.status) == ([], "cancelled")


def test_a_late_reader_in_another_process_goes_on_from_its_cursor(talking, tmp_path):
    gate = talking()
    reader = """
        import sys
        from agentic import Runs
        for chunk in Runs().stream("r", *sys.argv[1:]):
            print(chunk.cursor, chunk.value, flush=True)
    """
    command = script(tmp_path, reader)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as first:
        cursor, value = first.stdout.readline().split()
        first.kill()
    with subprocess.Popen([*command, cursor], stdout=subprocess.PIPE, text=True) as second:
        gate.set()
        assert [value, *second.stdout.read().split()[1:]] == ["a", "z"]


def test_one_of_two_readers_leaves(talking):
    gate = talking()

    async def read():
        leaving, staying = Runs().astream("r"), Runs().astream("r")
        assert (await anext(leaving)).value == "a"
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(leaving), 0.01)
        gate.set()
        return [chunk.value async for chunk in staying], staying.status, await anext(leaving)

    found, status, missed = asyncio.run(read())
    assert (found, status, missed.value) == (["a", "z"], "completed", "z")


def test_every_cursor_leads_on_without_gap_or_repeat(monkeypatch):
    monkeypatch.setattr(streams, "_BATCH_CHUNKS", 3)
    monkeypatch.setattr(streams, "_PAGE", 1)
    single(say, words=list(range(10))).run(run_id="r")
    chunks = list((runs := Runs()).stream("r"))
    assert values(chunks) == list(range(10))
    for n, chunk in enumerate(chunks, 1):
        assert list(runs.stream("r", chunk.cursor)) == chunks[n:]


def test_chunks_are_batched_outside_the_log_and_subscriptions_hear_none():
    store, heard = MemoryStore(), []
    for id, count in (("quiet", 0), ("loud", 2000)):
        plan = Plan("p")
        plan.add("t", task(say), words=each([[id] * count] * 2))
        plan.run(run_id=id, store=store)
    assert said("loud", store) == ["loud"] * 4000
    assert store.last_seq("loud") == store.last_seq("quiet")
    assert store.last_seq(names.stream_trace("loud")) < 400
    Subscription(store, "s", lambda event, *_: heard.append(event)).poll()
    assert set(heard) == {"status_change", "output_available"}
    assert len(Runs(store).list()) == 2


def test_a_chunk_is_stored_as_it_was_when_emitted():
    deep = "x"
    for _ in range(strict_json.MAX_DEPTH - 1):
        deep = [deep]

    def grow(ctx: Context):
        ctx.emit(so_far := ["nul\0"])
        so_far.append("later")
        ctx.emit(None)
        ctx.emit(deep)
        with pytest.raises(LimitError, match="the chunk"):
            ctx.emit("x" * strict_json.MAX_BYTES)

    single(grow).run(run_id="r")
    assert said() == [["nul\0"], None, deep]


def test_an_attempt_that_timed_out_is_not_heard_again():
    second, late = threading.Event(), threading.Event()

    @task(timeout=0.3, retries=1, retry_wait=0)
    def slow(ctx: Context):
        if ctx.attempt == 1:
            second.wait(30)
            ctx.emit("late")
            late.set()
        else:
            second.set()
            late.wait(30)

    single(slow).run(run_id="r", check=False)
    assert late.is_set() and said() == []


def test_a_secret_is_masked_even_in_pieces(monkeypatch):
    monkeypatch.setenv("KEY", "hunter2-hunter2")

    def leak(ctx: Context, key: str):
        say(ctx, [*key, {"key": key}])

    single(leak, key=secret("KEY")).run(run_id="r")
    assert said() == ["[secret KEY]", {"key": "[secret KEY]"}]


@pytest.mark.parametrize("after", [-1, True, 1.5, "x", "٣", 10**6, "9" * 5000])
def test_a_bad_cursor_is_refused(after):
    single(say, words=["a"]).run(run_id="r")
    with pytest.raises(InputError, match="cursor"):
        Runs().stream("r", after)


@pytest.mark.parametrize("remove", [lambda runs: runs.prune(0), lambda runs: runs.delete("r")])
def test_removing_a_run_takes_the_chunks_and_is_not_mistaken_for_the_end(remove):
    single(say, words=["a"]).run(run_id="r")
    stream = (runs := Runs()).stream("r")
    remove(runs)
    assert runs.store.feed(None, 9) == []
    with pytest.raises(NotFound):
        next(stream)
    single(say, words=["b"]).run(run_id="r")
    assert said() == ["b"]


@pytest.mark.parametrize("ids", [["r"], []])
def test_a_backup_and_a_copy_have_the_chunks_with_their_cursors(tmp_path, ids):
    plan = single(say, words=["a", "b"])
    plan.add("ok", ask("Good?"))
    plan.run(run_id="r")
    chunks = list((runs := Runs()).stream("r"))
    runs.backup(tmp_path / "backup.db")
    with SqliteStore(tmp_path / "new.db") as target:
        report = copy_runs(runs.store, target, ids)
        assert (report.moved, report.copied) == (["r"], [])
    for file in ("backup.db", "new.db"):
        assert list(Runs(tmp_path / file).stream("r")) == chunks


def test_a_run_that_is_not_copied_leaves_its_chunks_behind(tmp_path):
    single(say, words=["a"]).run(run_id="r")
    with SqliteStore(tmp_path / "new.db") as target:
        single(say, words=[]).run(run_id="r", store=target)
        assert list(copy_runs(Runs().store, target).refused) == ["r"]
        assert said("r", target) == []

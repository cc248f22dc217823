"""A page of a log or a transcript reads what it shows, and what is new since the last."""

import gc
import logging
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from agentic import Context, NotFound, Plan, Runs, each, flow
from agentic.integrations.pydantic_ai import Durable
from agentic.reading import index, logs, transcript
from agentic.stores import MemoryStore, open_store


class Counting(MemoryStore):
    records_read = 0

    def read(self, *args, **kwargs):
        self.records_read += len(found := super().read(*args, **kwargs))
        return found


def talk(lines: int, context: Context) -> None:
    for n in range(lines):
        logging.getLogger("shop").warning("line %d", n)
        context.emit(n)


def talking(store, *sizes):
    plan = Plan("talking")
    plan.add("all", talk, lines=each(list(sizes)))
    plan.add("one", talk, lines=3)
    plan.add("quiet", talk, lines=0)
    plan.run(store=store, run_id="r")


def test_any_stretch_of_a_log_is_that_of_the_whole():
    store, rng = MemoryStore(), random.Random(1)
    talking(store, 250, 0, 120, 1)
    for id in (None, "all", "all[2]", "one", "quiet"):
        whole = Runs(store).logs("r", id)
        assert logs.page(store, "r", id, 10**30, 5) == ([], len(whole))
        for _ in range(10):
            skip, most = rng.randrange(len(whole) + 5), rng.randrange(1, 220)
            assert logs.page(store, "r", id, skip, most) == (whole[skip : skip + most], len(whole))
            assert logs.last(store, "r", id, most) == (whole[-most:], len(whole))
    with pytest.raises(NotFound, match="no task 'other'"):
        logs.page(store, "r", "other", 0, 5)


def test_a_page_of_a_log_reads_only_its_own_records_and_follows_a_new_run():
    talking(store := Counting(), 1500)
    assert logs.page(store, "r", None, 0, 10).total == 1503
    store.records_read = 0
    assert len(logs.page(store, "r", None, 1000, 2).entries) == 2
    assert len(logs.last(store, "r", "one", 10).entries) == 3
    assert store.records_read <= 5

    Runs(store).prune(older_than=0)
    talking(store, 2)
    assert logs.page(store, "r", None, 0, 10) == (Runs(store).logs("r"), 5)


def test_a_page_of_a_transcript_reads_only_what_is_new():
    agent, store = Agent(TestModel(), name="a", capabilities=[Durable()]), Counting()

    @flow
    async def chat() -> None:
        while True:
            await agent.run(await flow.wait_for("message", schema=str))

    chat.submit(run_id="r", store=store)
    for count, total in ((12, 12), (1, 13)):
        for _ in range(count):
            Runs(store).send("r", "message", f"message {total}")
        chat.run(run_id="r", store=store)
        store.records_read = 0
        calls = transcript.transcript(store, "r")["calls"]
        assert (len(calls), calls[-1]["heard"][0].text) == (total, f"message {total}")
    assert store.records_read < 15
    assert transcript.transcript(store, "r", 10**30)["calls"] == []


def chatting(store, *messages):
    agent = Agent(TestModel(), name="a", capabilities=[Durable()])

    @flow
    async def chat() -> None:
        for message in messages:
            await flow.step("say", lambda: logging.getLogger("shop").warning(message))  # noqa: B023
            await agent.run(message)

    chat.run(run_id="r", store=store)


def shown(store):
    said = [call["heard"][0].text for call in transcript.transcript(store, "r")["calls"]]
    entries, total = logs.page(store, "r", None, 0, 50)
    assert ([entry.message for entry in entries], total) == (said, len(said))
    return said


def check_pages_of_a_reused_id(store):
    """Of several threads at once, beside another store with a run of that id."""
    chatting(other := MemoryStore(), "other")
    with ThreadPoolExecutor(4) as pool:
        for messages in (["a", "b"], ["c", "d", "e"], ["f"]):
            chatting(store, *messages)
            assert list(pool.map(shown, [store, other] * 4)) == [messages, ["other"]] * 4
            Runs(store).prune(older_than=0)


def test_pages_follow_a_reused_id(tmp_path):
    with open_store(tmp_path / "s.db") as store:
        check_pages_of_a_reused_id(store)


def test_few_indexes_are_kept_and_they_go_with_their_store():
    store, made = MemoryStore(), weakref.WeakSet()
    for n in range(100):
        with logs._Counts.of(store, f"trace {n}") as one:
            made.add(one)
    assert len(made) == index._MOST_INDEXES
    del store, one
    gc.collect()
    assert not made


def test_an_index_is_one_threads_at_a_time():
    with logs._Counts.of(MemoryStore(), "trace") as one:
        assert one._lock.locked()

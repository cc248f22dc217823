"""A page of a log or a transcript reads what it shows, and what is new since the last."""

import logging
import random

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from agentic import Context, NotFound, Plan, Runs, each, flow
from agentic.integrations.pydantic_ai import Durable
from agentic.reading import logs, transcript
from agentic.stores import MemoryStore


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

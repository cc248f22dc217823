"""An async function goes as far as one result lets it before it gets the next, also on replay."""

import asyncio

import pytest

from agentic import HumanInterventionPortal, flow
from agentic.engine.flows import async_function


@pytest.mark.parametrize("come_together", [False, True])
@pytest.mark.parametrize("racers", [2, 3])
def test_the_last_of_a_race_is_not_done_with_the_one_before(monkeypatch, racers, come_together):
    monkeypatch.setattr(async_function, "REST_SECONDS", 0.02)

    @flow
    async def racing():
        pending, rounds = {flow.ask.start(f"Question {n}?") for n in range(racers)}, []
        while pending:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            rounds.append(len(done))
        return rounds

    for request in racing.run(run_id="r").requests:
        HumanInterventionPortal().answer(request.id, True)
        if not come_together:
            racing.run(run_id="r")
    assert racing.run(run_id="r").output == [1] * racers

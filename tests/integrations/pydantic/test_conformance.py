"""Pydantic AI's own suite for durable engines."""

import asyncio
from functools import partial

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from agentic import HumanInterventionPortal, RunFailed, flow
from agentic.integrations.pydantic_ai import Durable


class Stop(Exception):
    pass


class Engine:
    name = "agentic"
    durability = Durable

    async def run(self, agent, prompt):
        @flow
        async def conforming() -> None:
            self.output = (await agent.run(prompt)).output
            raise Stop  # A completed run would not be replayed.

        self.flow = conforming
        return await self.drive(self.flow.run)

    async def recover(self, run, *, after=None):
        if after is None:
            return await self.drive(partial(self.flow.run, run_id=run.id))
        return await self.drive(partial(self.flow.fork, run.id, redo=run.units[after:]))

    async def drive(self, start):
        try:
            waiting = await asyncio.to_thread(start)
        except RunFailed as failed:
            result = failed.result
            assert result.failure.type == "Stop", result.failure.traceback
            return EngineRun(result.run_id, self.output, list(result.tasks))
        # A fork asks before it repeats a `once` tool.
        for request in waiting.requests:
            HumanInterventionPortal().approve(request.id)
        return await self.drive(partial(self.flow.run, run_id=waiting.run_id))


class TestConformance(DurableEngineSuite):
    @pytest.fixture
    def engine(self, monkeypatch):
        monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")
        return Engine()

    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

"""A session whose reads and writes are steps, so a replay sees the history that the run saw."""

from __future__ import annotations

from functools import partial
from typing import Any

from agents import Session, TResponseInputItem

from agentic.arguments import signature_of
from agentic.integrations.openai_agents.steps import Steps

_METHODS = ("get_items", "add_items", "pop_item", "clear_session")


class DurableSession:
    def __init__(self, session: Session, steps: Steps) -> None:
        self.session_id = session.session_id
        self.session_settings = getattr(session, "session_settings", None)
        self._session, self._steps = session, steps
        # The SDK gives the run's context to a session whose methods all take it.
        self._takes_wrapper = all(
            "wrapper" in signature_of(getattr(session, name)).parameters for name in _METHODS
        )

    async def get_items(self, limit: int | None = None, *, wrapper: Any = None) -> Any:
        given = {} if limit is None else {"limit": limit}
        return await self._run("read_session", partial(self._session.get_items, **given), wrapper)

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: Any = None) -> None:
        await self._run("add_to_session", partial(self._session.add_items, items), wrapper, True)

    async def pop_item(self, *, wrapper: Any = None) -> Any:
        return await self._run("pop_from_session", self._session.pop_item, wrapper, True)

    async def clear_session(self, *, wrapper: Any = None) -> None:
        await self._run("clear_session", self._session.clear_session, wrapper)

    async def _run(self, name: str, method: Any, wrapper: Any, once: bool = False) -> Any:
        if wrapper is not None and self._takes_wrapper:
            method = partial(method, wrapper=wrapper)
        return await self._steps.run(name, method, once=once)

"""A session whose reads and writes are steps, so a replay sees the history that the run saw."""

from __future__ import annotations

from agents import Session, TResponseInputItem

from agentic.integrations.openai_agents.steps import Steps


class DurableSession:
    def __init__(self, session: Session, steps: Steps) -> None:
        self.session_id = session.session_id
        self.session_settings = getattr(session, "session_settings", None)
        self._session, self._steps = session, steps

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        items: list[TResponseInputItem] = await self._steps.run(
            "read_session", lambda: self._session.get_items(limit)
        )
        return items

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        await self._steps.run("add_to_session", lambda: self._session.add_items(items), once=True)

    async def pop_item(self) -> TResponseInputItem | None:
        item: TResponseInputItem | None = await self._steps.run(
            "pop_from_session", self._session.pop_item, once=True
        )
        return item

    async def clear_session(self) -> None:
        await self._steps.run("clear_session", self._session.clear_session)

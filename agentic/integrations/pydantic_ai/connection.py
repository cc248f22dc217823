"""A toolset that is entered only once a task needs it, so that a replay connects to nothing."""

from __future__ import annotations

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeGuard

from pydantic_ai import RunContext
from pydantic_ai.exceptions import ModelRetry, ToolFailed
from pydantic_ai.toolsets import AbstractToolset

from agentic.errors import OutcomeUnknown
from agentic.tasks.exceptions import leaves

if TYPE_CHECKING:
    from pydantic_ai.mcp import MCPToolset

logger = logging.getLogger("agentic")


def is_mcp(toolset: object) -> TypeGuard[MCPToolset[Any]]:
    """Without importing it, since it is an extra of the framework's."""
    return isinstance(toolset, getattr(sys.modules.get("pydantic_ai.mcp"), "MCPToolset", ()))


@contextmanager
def unknown_if_unanswered(name: str) -> Iterator[None]:
    """The framework would tell the model of a dead server, and let it try again."""
    try:
        yield
    except Exception as error:
        if "mcp" in sys.modules:
            from agentic.integrations import mcp

            is_told = isinstance(error, ModelRetry | ToolFailed)
            for cause in leaves((is_told and error.__cause__) or error):
                with suppress(type(cause)), mcp.unknown_if_unanswered(name):
                    raise cause from None
        raise


class Connection:
    def __init__(self, toolset: AbstractToolset[Any]) -> None:
        self.toolset = toolset
        self.has_been_called = False
        self._calls, self._is_broken = 0, False
        self._lock = asyncio.Lock()
        self._holder: asyncio.Task[None] | None = None
        self._stepped = toolset
        self._step: int | None = None

    async def live(self, ctx: RunContext[Any]) -> AbstractToolset[Any]:
        async with self._lock:
            if self._holder is None or self._holder.done():
                self._open()
            assert self._holder is not None
            await asyncio.wait([self._entered, self._holder], return_when="FIRST_COMPLETED")
            if self._holder.done():
                self._holder.result()
            if self._step != ctx.run_step:
                self._stepped, self._step = await self._stepped.for_run_step(ctx), ctx.run_step
            return self._stepped

    @asynccontextmanager
    async def calling(self) -> AsyncIterator[None]:
        """After a call that got no answer, and those beside it, the next one connects anew."""
        self._calls += 1
        try:
            yield
        except OutcomeUnknown:
            self._is_broken = True
            raise
        finally:
            self._calls -= 1
            if self._is_broken and not self._calls:
                self._is_broken = False
                async with self._lock:
                    await self.close()

    def _open(self) -> None:
        if self.has_been_called and is_mcp(self.toolset):
            logger.warning(
                "connecting to the MCP server %s anew, so what it kept for this run may be lost",
                self.toolset.id or "of a toolset",
            )
        self._stepped, self._step = self.toolset, None
        self._entered: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._holder = asyncio.create_task(self._hold(self._entered, self._closing))

    async def _hold(self, entered: asyncio.Future[None], closing: asyncio.Event) -> None:
        """A toolset must be left by the asyncio task that entered it."""
        used: list[AbstractToolset[Any]] = []
        try:
            async with self.toolset:
                entered.set_result(None)
                await closing.wait()
                self.toolset.apply(used.append)
        finally:
            # Its server would outlive the run, on a loop that is gone.
            for toolset in used:
                if is_mcp(toolset) and not toolset.is_running:
                    await toolset.client.close()  # type: ignore[no-untyped-call]

    async def close(self) -> None:
        holder, self._holder = self._holder, None
        if holder is not None:
            self._closing.set()
            if not self._entered.done():
                holder.cancel()
            await asyncio.wait([holder])
            if not holder.cancelled() and (error := holder.exception()) and self._entered.done():
                logger.warning("closing a toolset raised %s", type(error).__name__)

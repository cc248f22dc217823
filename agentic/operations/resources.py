"""A worker's `resources`, which may have to be opened on its event loop."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any

from agentic.errors import InputError
from agentic.executors.loop import EventLoop

Resources = Mapping[str, Any] | AbstractAsyncContextManager[Mapping[str, Any]] | None


@contextmanager
def entered(resources: Resources, loop: EventLoop) -> Iterator[Mapping[str, Any] | None]:
    """One asyncio task enters and leaves the manager, as cancel scopes require."""
    if not isinstance(resources, AbstractAsyncContextManager):
        yield resources
        return
    import asyncio

    async def keep_open() -> None:
        async with resources as given:
            opened.set_result(given)
            await asyncio.wrap_future(over)

    opened, over = Future[Any](), Future[None]()
    keeping = loop.submit(keep_open())
    wait([opened, keeping], return_when=FIRST_COMPLETED)
    try:
        if opened.done() and not isinstance(opened.result(), Mapping):
            kind = type(opened.result()).__name__
            raise InputError(f"the resources' context manager must give a dict, not a {kind}")
        yield opened.result() if opened.done() else keeping.result()
    finally:
        if not over.cancelled():
            over.set_result(None)
        keeping.result()

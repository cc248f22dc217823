"""Where async tasks, checks and observers run."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from agentic.posix import at_fork

if TYPE_CHECKING:
    import asyncio


class EventLoop:
    """The caller's loop if one is given; else our own, on a thread that starts on first use."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._loop = loop
        self._unfinished: set[Future[Any]] = set()
        self._lock = threading.Lock()
        self.thread: threading.Thread | None = None
        self._callbacks: deque[Callable[[], Any]] = deque()
        self._is_woken = False

    @property
    def is_closed(self) -> bool:
        return self._loop is not None and self._loop.is_closed()

    def give_up(self) -> None:
        """Once it has closed, nothing else would end what was submitted."""
        for future in [*self._unfinished]:
            future.cancel()

    def call_soon(self, callback: Callable[[], Any]) -> None:
        """Waking the loop costs more than a quick task does, so one waking serves all that wait."""
        if (loop := self._running()).is_closed():
            raise RuntimeError("the event loop is closed")
        self._callbacks.append(callback)
        if self._is_woken:
            return
        try:
            self._is_woken = True
            loop.call_soon_threadsafe(self._call_all, context=Context())
        except BaseException:  # A signal handler may raise here.
            self._is_woken = False
            raise

    def _call_all(self) -> None:
        self._is_woken = False
        try:
            for _ in range(len(self._callbacks)):
                self._callbacks.popleft()()
        except BaseException:
            self._running().call_soon(self._call_all)
            raise

    def submit(self, awaitable: Awaitable[Any]) -> Future[Any]:
        import asyncio

        async def job() -> Any:
            return await awaitable

        self._unfinished.add(future := asyncio.run_coroutine_threadsafe(job(), self._running()))
        future.add_done_callback(self._unfinished.discard)
        return future

    def resolve(self, value: Any) -> Any:
        """What a sync or async function gave, waited for if need be. Not for the loop's thread."""
        return self.submit(value).result() if isinstance(value, Awaitable) else value

    def _running(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            with self._lock:
                self._loop = self._loop or self._start()
        return self._loop

    def _start(self) -> asyncio.AbstractEventLoop:
        import asyncio

        started: Future[asyncio.AbstractEventLoop] = Future()
        self._closing: Future[None] = Future()

        def serve() -> None:
            with asyncio.Runner() as runner:
                started.set_result(loop := runner.get_loop())
                closing = asyncio.wrap_future(self._closing, loop=loop)
                while not closing.done():
                    # One asyncio task's `sys.exit` must not end the loop for every run.
                    with suppress(SystemExit, KeyboardInterrupt, RuntimeError):
                        loop.run_until_complete(closing)

        self.thread = threading.Thread(target=serve, name="agentic-loop", daemon=True)
        self.thread.start()
        return started.result()

    def close(self) -> None:
        """Cancel what still runs on our own loop, and give its clean-up a moment."""
        if self.thread is not None:
            self._closing.set_result(None)
            self.thread.join(0.2)


# The first serves the process. Each further one serves the runs that block the one before it.
_shared = [EventLoop()]

# By the id of the loop, which each keeps alive.
_of_callers: WeakValueDictionary[int, EventLoop] = WeakValueDictionary()


def callers_loop() -> EventLoop:
    """The loop that this code runs on."""
    import asyncio

    loop = asyncio.get_running_loop()
    return _of_callers.get(id(loop)) or _of_callers.setdefault(id(loop), EventLoop(loop))


def shared_loop() -> EventLoop:
    """One loop for all runs, so that a client made in one of them works in the next."""
    here = threading.current_thread()
    for depth, loop in enumerate(_shared):
        if loop.thread is here:
            if depth + 1 == len(_shared):
                _shared.append(EventLoop())
            return _shared[depth + 1]
    return _shared[0]


def _start_afresh() -> None:
    _shared[:] = [EventLoop()]
    _of_callers.clear()


at_fork(after_in_child=_start_afresh)

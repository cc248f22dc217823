"""An async flow's function: it shares its tasks' loop, and gets one result at a time."""

from __future__ import annotations

import asyncio
import time
from bisect import insort
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from agentic.engine.flows.ending import Ending
from agentic.engine.flows.function import Dropped, Function, MadeCall
from agentic.errors import PlanError
from agentic.tasks.calls import Wanted, no_truth

# Its other awaits cannot be seen. While one branch waits on a call, the others get so long to
# make one: before the run rests, and before a replay can go no further.
REST_SECONDS = 0.5
REPLAY_SECONDS = 5.0
_LOOK_SECONDS = 0.1
# Between two results, so that every branch has gone as far as the first lets it.
_LOOP_TURNS = 40
_MOST_DROPS = 100


class AsyncCall(MadeCall, asyncio.Future[Any]):
    """A future, so that `gather`, `wait` and `as_completed` take it."""

    _function: AsyncFunction

    def end(self, ending: Ending) -> None:
        self.ending = ending
        if not self.done():
            self.set_result(None)

    def result(self) -> Any:
        if not self.done():
            raise PlanError(f"the call {self.id} has not ended; in an async flow, await it")
        return self._take()

    def exception(self) -> BaseException | None:
        super().exception()
        try:
            self.result()
        except Exception as error:
            return error
        return None

    def cancel(self, msg: Any = None) -> bool:
        if is_cancelling := asyncio.Future.cancel(self, msg):
            self._function.cancel(self)
        return is_cancelling

    def add_done_callback(self, fn: Callable[[Any], object], /, *, context: Any = None) -> None:
        self._function.note_awaited(self, 1)
        super().add_done_callback(fn, context=context)

    def remove_done_callback(self, fn: Callable[[Any], object], /) -> int:
        self._function.note_awaited(self, -(removed := super().remove_done_callback(fn)))
        return removed

    def __await__(self) -> Generator[Any, None, Any]:
        yield from asyncio.Future.__await__(self)
        return self.result()


class _Unawaited(Coroutine[Any, Any, Any]):
    """A coroutine that cannot pass for its result in an `if`."""

    def __init__(
        self, name: str, coroutine: Coroutine[Any, Any, Any], unused: dict[_Unawaited, None]
    ) -> None:
        self.__name__ = name
        self._coroutine, self._unused = coroutine, unused
        unused[self] = None

    def _use(self) -> Coroutine[Any, Any, Any]:
        self._unused.pop(self, None)
        return self._coroutine

    def send(self, value: Any) -> Any:
        return self._use().send(value)

    def throw(self, *error: Any) -> Any:
        return self._use().throw(*error)

    def close(self) -> None:
        self._use().close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._use().__await__()

    def __bool__(self) -> NoReturn:
        self.close()
        raise no_truth(self.__name__)


class AsyncFunction(Function):
    _task: asyncio.Task[None] | None = None
    _has_branched = False
    # The last result left other calls open, so it may yet give up waiting for those.
    _had_others = False
    _is_delivering = False
    _drops = 0

    def begin(self) -> None:
        self._due: deque[Ending] = deque()
        self._cancelled: list[Ending] = []
        for ending in self.history.endings:
            self._queue(ending)
        # How many wait on each call that has not ended.
        self._awaited: dict[str, int] = {}
        self._unused: dict[_Unawaited, None] = {}
        self._sent = self._received = 0
        self.active_at = time.monotonic()
        self._functions.loop.call_soon(self._create_task)

    def _queue(self, ending: Ending) -> None:
        # What it once cancelled, it must cancel again: that may have been an `asyncio.timeout`.
        if ending.status == "cancelled":
            self._cancelled.append(ending)
        elif ending.call.ignored:
            pass
        elif self._due and ending.order < self._due[-1].order:
            insort(self._due, ending, key=lambda due: due.order)
        else:
            self._due.append(ending)

    def _create_task(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._task = self._loop.create_task(self._run(), context=self._variables)

    async def _run(self) -> None:
        with self._guarded():
            try:
                if not self.is_live:
                    raise Dropped
                value = await self._call_it()
                await self._require_all_awaited(value)
            except BaseException as error:
                self._finish(partial(_raise, error))
            else:
                self._finish(lambda: value)

    async def _require_all_awaited(self, value: Any) -> None:
        if self._unused:
            # Those that it gave to `create_task` are made now.
            await asyncio.sleep(0)
        if forgotten := [call for call in self._unused if call is not value]:
            name = forgotten[0].__name__
            for call in forgotten:
                call.close()
            raise PlanError(f"{name}(...) was never awaited, so it did not run; await it")

    def deliver(self, endings: list[Ending]) -> None:
        self._sent += 1
        self._functions.loop.call_soon(partial(self._receive, endings))

    def _receive(self, endings: list[Ending]) -> None:
        self._due += endings
        self._go_on()
        self._received += 1

    def _go_on(self) -> None:
        if self._cancelled and not (self._due or self.history.left):
            self._due, self._cancelled = deque(self._cancelled), []
        if not self._is_delivering and self._due and self._due[0].call.id in self._open:
            self._is_delivering = True
            self._loop.call_soon(self._turn_loop, _LOOP_TURNS)

    def _turn_loop(self, turns: int) -> None:
        id = self._due[0].call.id
        is_sole_wait = not self._has_branched and len(self._open) == 1 and id in self._awaited
        if turns and self.is_live and (self._had_others or not is_sole_wait):
            self._loop.call_soon(self._turn_loop, turns - 1)
            return
        self.active_at = time.monotonic()
        self._awaited.pop(id, None)
        self._open.pop(id).end(self._due.popleft())
        self._is_delivering, self._had_others = False, bool(self._open)
        self._go_on()

    def note_awaited(self, call: AsyncCall, more: int) -> None:
        self.active_at = time.monotonic()
        if (count := self._awaited.get(call.id, 0) + more) > 0 and not call.done():
            self._awaited[call.id] = count
        else:
            self._awaited.pop(call.id, None)

    def cancel(self, call: MadeCall) -> None:
        self._awaited.pop(call.id, None)
        self.active_at = time.monotonic()
        super().cancel(call)

    def busy_for(self) -> float:
        if self._sent != self._received or self._is_delivering or not self._awaited:
            return _LOOK_SECONDS
        patience = REPLAY_SECONDS if self.history.left else REST_SECONDS
        return max(0, self.active_at + patience - time.monotonic())

    def drop(self) -> None:
        self.is_live = False
        with suppress(RuntimeError):  # The caller's loop has closed.
            self._functions.loop.call_soon(self._cancel_branches)

    def _cancel_branches(self) -> None:
        for call in list(self._open.values()):
            call.cancel()
        if self._task is not None:
            # Not before its first step, which it needs in order to end in the usual way.
            self._loop.call_soon(self._task.cancel)

    def _new_call(self) -> MadeCall:
        self.active_at = time.monotonic()
        self._has_branched |= asyncio.current_task() is not self._task
        if self._cancelled:
            self._loop.call_soon(self._go_on)
        return AsyncCall(loop=self._loop)

    def _matched(self, call: MadeCall, ending: Ending, has_begun: bool) -> None:
        if not has_begun:
            # Only now, since the results after it must not wait for a call that may never come.
            self._queue(ending)
        self._go_on()

    def _unwind(self) -> NoReturn:
        raise asyncio.CancelledError

    def call(self, wanted: Wanted) -> Any:
        async def made() -> Any:
            self._drops += not self.is_live
            if self._drops > _MOST_DROPS:
                # It catches every cancel, and would keep the loop to itself.
                await self._loop.create_future()
            return await self.start(wanted)

        return _Unawaited(wanted.name, made(), self._unused)

    def first(self, calls: Sequence[Any]) -> Any:
        async def ended_first() -> Any:
            while (winner := self._earliest(calls)) is None:
                waited = [call for call in calls if not call.done()]
                await asyncio.wait(waited, return_when=asyncio.FIRST_COMPLETED)
            if not self.is_live:
                self._unwind()
            return winner

        return _Unawaited("flow.first", ended_first(), self._unused)


def _raise(error: BaseException) -> NoReturn:
    raise error

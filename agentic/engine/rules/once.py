"""The function of a `once` or tagged task, followed until it really ends.

A thread goes on after its attempt has timed out or its driver has left. Until it returns it keeps
its places in quotas, for a while, and if it is `once`, what it then gives is stored as late.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from agentic.engine.live import LiveRun
from agentic.engine.node import Node
from agentic.errors import AgenticError
from agentic.executors.call import Outcome
from agentic.executors.remote import NotStarted
from agentic.intervention import first_start, liveness
from agentic.stores import StoreLike, StoreProtocol, open_store

# A call that hangs for ever must not close its quota for ever.
PLACE_SECONDS = 60.0

# The functions that have outlived their attempts.
_stragglers: set[Watch] = set()
_of_last_attempt: dict[Node, Watch] = {}

logger = logging.getLogger("agentic")


def keep_places(node: Node) -> Future[Any] | None:
    """If the task's last attempt still runs: done when it must give up its places. Given once."""
    if (watch := _of_last_attempt.pop(node, None)) is None:
        return None
    watch.places = places = Future[None]()

    def give_up(*_: object) -> None:
        timer.cancel()
        with suppress(InvalidStateError):
            places.set_result(None)

    timer = threading.Timer(PLACE_SECONDS, give_up)
    timer.daemon = True
    timer.start()
    watch.future.add_done_callback(give_up)
    return places


@contextmanager
def closed_after_stragglers(store: StoreProtocol, location: Any) -> Iterator[StoreProtocol]:
    """Closing it at once would end their places in quotas.

    No other function keeps it open, or calls that hang would use up a server's connections.
    """

    def close(*_: object) -> None:
        watches = [watch for watch in _stragglers.copy() if watch.store is store]
        for watch in watches:
            if watch.places is not None and not watch.places.done():
                watch.places.add_done_callback(close)
                return
        for watch in watches:
            with watch.storing:
                watch.store = location
        store.close()

    try:
        yield store
    finally:
        close()


class Watch:
    def __init__(self, run: LiveRun, node: Node) -> None:
        # Its location, once it is closed.
        self.store: StoreLike = run.journal.store
        self.storing = threading.Lock()
        self.places: Future[None] | None = None
        self.is_once = node.state.once
        self._node = node
        self._start = run.state.run_id, node.id, node.state.attempt
        self._place = node.state.place if self.is_once else None
        self._own: Future[Any] = Future()
        # Done when no more will be heard of the function. An executor's may take its place.
        self.future = self._own
        # Whether a future that ends with no outcome means that the function has stopped.
        self.is_killable = False
        self._is_left = False

    def run(self, work: Callable[[], Outcome]) -> Outcome | None:
        if not self._own.set_running_or_notify_cancel():
            return None
        self._own.set_result(outcome := work())
        return outcome

    async def arun(self, work: Callable[[], Awaitable[Outcome]]) -> Outcome | None:
        """The loop's own future is done at a cancel, which the function may outlast."""
        if not self._own.set_running_or_notify_cancel():
            return None
        self._own.set_result(outcome := await work())
        return outcome

    def result(self) -> dict[str, Any] | None:
        """None unless the function is known to have ended. Empty if it gave nothing."""
        future = self.future
        if not future.done():
            return None
        if future.cancelled():
            return {}
        if (error := future.exception()) is not None:
            return {} if self.is_killable or isinstance(error, NotStarted) else None
        outcome: Outcome = future.result()
        if outcome.failure is not None and outcome.failure.type == "CancelledError":
            return {}
        if outcome.failure is not None:
            return {"failure": outcome.failure.to_dict()}
        return {"output": outcome.output}

    def leave(self) -> None:
        """The attempt is over, whether or not its function is."""
        if self._is_left:
            return
        self._is_left = True
        self._own.cancel()
        if not self.future.done():
            _stragglers.add(self)
            _of_last_attempt[self._node] = self
            self.future.add_done_callback(self._end_late)
        elif self._place is not None:
            liveness.end(self._place)

    def _end_late(self, future: Future[Any]) -> None:
        try:
            self.store_result()
        finally:
            if self._place is not None:
                liveness.end(self._place)
            _stragglers.discard(self)
            if _of_last_attempt.get(self._node) is self:
                _of_last_attempt.pop(self._node, None)

    def store_result(self) -> bool:
        """For a function whose end no driver stores. Gives False if the store failed."""
        if self.is_once and (late := self.result()) is not None:
            try:
                with self.storing, ExitStack() as closing:
                    if (store := open_store(self.store, create=False)) is not self.store:
                        closing.enter_context(store)
                    first_start.store_late(store, *self._start, late)
            except AgenticError as error:
                logger.error("Cannot store the late result of task %r: %s", self._node.id, error)
                return False
        return True

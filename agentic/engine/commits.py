"""Turns that are ready together share a commit, whichever threads they come from."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from agentic.errors import ClaimLost
from agentic.journal.writer import Turn
from agentic.stores import StoreProtocol
from agentic.stores.fleet import MOST_TRIES, TransactionLost

# A larger transaction would keep other writers waiting, and gain little.
_MOST_TURNS = 256


class _Queue:
    def __init__(self) -> None:
        self.turns: deque[Turn] = deque()
        self.writing = threading.Lock()


_queues: WeakKeyDictionary[StoreProtocol, _Queue] = WeakKeyDictionary()


def commit(store: StoreProtocol, turns: Sequence[Turn]) -> None:
    """Each turn is stored when this returns, or has its `error`."""
    queue = _queues.get(store) or _queues.setdefault(store, _Queue())
    queue.turns += turns
    # Whoever gets the lock writes for all who are waiting for it.
    with queue.writing:
        while not turns[-1].is_done:
            taken = [queue.turns.popleft() for _ in range(min(len(queue.turns), _MOST_TURNS))]
            try:
                _write(store, taken, MOST_TRIES)
            except BaseException as error:
                _finish([turn for turn in taken if not turn.is_done], error)


def _write(store: StoreProtocol, turns: list[Turn], tries: int) -> None:
    """A turn that is refused, or whose claim is lost, fails alone."""
    claims = {turn.journal.state.run_id: turn.journal.claim for turn in turns if turn.journal.claim}
    at_fault = None
    try:
        with store.shared_transaction(claims):
            for at_fault in turns:
                at_fault.journal.write(at_fault)
            at_fault = None
    except TransactionLost:
        if tries == 1:
            raise
        _write(store, turns, tries - 1)
    except Exception as error:
        # After any other error of the commit itself, nobody knows whether it was stored.
        if len(turns) == 1 or not (at_fault or isinstance(error, ClaimLost)):
            _finish(turns, error)
        else:
            _write(store, turns[: len(turns) // 2], tries)
            _write(store, turns[len(turns) // 2 :], tries)
    else:
        _finish(turns, None)


def _finish(turns: list[Turn], error: BaseException | None) -> None:
    for turn in turns:
        turn.error, turn.is_done = error, True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_queues.clear)

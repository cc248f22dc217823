"""What a run asks of its driver. A run is a generator of these, so it needs no thread."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from agentic.journal.writer import Journal, Turn
from agentic.stores import Claim, StoreProtocol


@dataclass(slots=True)
class TakeClaim:
    """Gives the claim, or None."""

    store: StoreProtocol
    run_id: str
    claim: Claim | None = None
    is_done: bool = False
    error: BaseException | None = None


@dataclass(slots=True)
class ReleaseClaim:
    store: StoreProtocol
    claim: Claim
    is_done: bool = False
    error: BaseException | None = None


class Wait(NamedTuple):
    """Until there is a message, or news in the journal's trace, or at most so long."""

    seconds: float
    journal: Journal | None = None


# A turn is committed. A future gives its result.
Need = TakeClaim | ReleaseClaim | Wait | Turn | Future[Any]

T = TypeVar("T")
Needs = Generator[Need, Any, T]


class Mailbox:
    """How other threads reach a run. Only its own turns change it."""

    def __init__(self) -> None:
        self.messages: deque[Callable[[], None]] = deque()
        # Ends its wait. Safe in a signal handler.
        self.wake: Callable[[], None] = lambda: None

    def post(self, message: Callable[[], None]) -> None:
        self.messages.append(message)
        self.wake()

    def read(self) -> None:
        # Only what is there now, so that a chatty task cannot put off the commit.
        for _ in range(len(self.messages)):
            self.messages.popleft()()

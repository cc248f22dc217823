"""What a store on a server adds to the protocol. The engine polls a store that lacks it."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import ParamSpec, Protocol, TypeGuard, TypeVar

from agentic.errors import StoreError
from agentic.stores.protocol import Claim, StoreProtocol
from agentic.stores.record import RunRow

P = ParamSpec("P")
R = TypeVar("R")
MOST_TRIES = 10


class TransactionLost(StoreError):
    """A transaction was cut off and overtaken. None of it was stored; it may be made again."""


def repeated_if_lost(write: Callable[P, R]) -> Callable[P, R]:
    """For a function that reads and writes in one transaction, and can start over."""

    @wraps(write)
    def repeated(*args: P.args, **kwargs: P.kwargs) -> R:
        for _ in range(MOST_TRIES - 1):
            try:
                return write(*args, **kwargs)
            except TransactionLost:
                continue
        return write(*args, **kwargs)

    return repeated


class FleetStore(StoreProtocol, Protocol):
    def claim_due(
        self,
        plans: Collection[str],
        holds: str,
        limit: int,
        but: Collection[str] = (),
        favoured: int | None = None,
    ) -> list[tuple[RunRow, Claim]]: ...

    def start_turns(self, claim: Claim) -> bool: ...

    def watch(
        self, run_id: str | None, wake: Callable[[], None]
    ) -> AbstractContextManager[None]: ...


def serves_fleet(store: StoreProtocol) -> TypeGuard[FleetStore]:
    return hasattr(store, "claim_due")


def start_turns(store: StoreProtocol, claim: Claim | None) -> bool:
    """For a holder whose writes are `repeated_if_lost`. True if the trace is known to be empty."""
    return claim is not None and serves_fleet(store) and store.start_turns(claim)


def watching(
    store: StoreProtocol, run_id: str | None, wake: Callable[[], None]
) -> AbstractContextManager[None]:
    return store.watch(run_id, wake) if serves_fleet(store) else nullcontext()

"""Turns that are ready together share a commit, whichever threads they come from."""

from __future__ import annotations

from agentic.engine.sharing import Shared, finish
from agentic.errors import ClaimLost
from agentic.journal.writer import Turn
from agentic.stores import StoreProtocol
from agentic.stores.fleet import MOST_TRIES, TransactionLost


def _write(store: StoreProtocol, turns: list[Turn], tries: int = MOST_TRIES) -> None:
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
            finish(turns, error)
        else:
            _write(store, turns[: len(turns) // 2], tries)
            _write(store, turns[len(turns) // 2 :], tries)
    else:
        finish(turns, None)


commit = Shared(_write)

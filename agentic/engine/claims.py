"""Runs that begin together share the call that claims them, and so do those that end."""

from __future__ import annotations

from agentic.engine.needs import ReleaseClaim, TakeClaim
from agentic.engine.sharing import Shared
from agentic.stores import StoreProtocol


def _take(store: StoreProtocol, needs: list[TakeClaim]) -> None:
    for need, claim in zip(needs, store.claim_many([n.run_id for n in needs]), strict=True):
        need.claim = claim


def _release(store: StoreProtocol, needs: list[ReleaseClaim]) -> None:
    store.release_many([need.claim for need in needs])


take, release = Shared(_take), Shared(_release)

"""A run's budget: the sum of its `run:budget` records."""

from __future__ import annotations

from typing import Any

from agentic.journal import names
from agentic.stores import StoreProtocol
from agentic.tasks.amounts import Amounts, as_numbers, exact


class Budget:
    """Values are replaced and never changed in place."""

    def __init__(self) -> None:
        # What the run's caller last gave, and that with what people have raised since.
        self.given: dict[str, float] = {}
        self.limits: dict[str, float] = {}
        # The open request. It is the run's, and only names the first task that had to wait.
        self.request: dict[str, Any] | None = None
        # The request that was rejected, with its `resolution`.
        self.rejected: dict[str, Any] | None = None

    @classmethod
    def load(cls, store: StoreProtocol, run_id: str) -> Budget:
        budget = cls()
        for record in store.read_kind(run_id, names.RUN_BUDGET):
            budget.apply(record.payload)
        return budget

    def reached(self, spent: Amounts) -> dict[str, float]:
        """The sums that have reached their limits."""
        limits, sums = exact(self.limits), as_numbers(spent)
        return {name: sums.get(name, 0) for name in limits if spent.get(name, 0) >= limits[name]}

    def apply(self, payload: dict[str, Any]) -> None:
        if "given" in payload:
            # A limit that is given again must not undo an approval.
            self.limits = {
                name: self.limits[name] if self.given.get(name) == limit else limit
                for name, limit in payload["given"].items()
            }
            self.given = payload["given"]
            return
        decision = payload.get("decision") or {}
        if decision.get("action") == "reject":
            self.rejected = {**(self.request or {}), "resolution": decision}
        self.limits = self.limits | decision.get("edits", {})
        self.request = payload["request"]

import pytest

from agentic.blackboard import Kernel, MemoryStore, SqliteStore
from agentic.stores.contract import ManualClock


class Board:
    """A kernel, with short ways to write to trace "t"."""

    def __init__(self, store):
        self.store, self.clock, self.kernel = store, store.clock, Kernel(store=store)

    def percept(self, kind="p", payload=None, trace="t", **options):
        return self.kernel.write(
            "tool", "percepts", "COMMIT", kind, payload or {}, trace, **options
        )

    def constraint(self, kind="cap", enabled=True, trace="t", **options):
        payload = {"enabled": enabled, "blocks_field": "big"}
        role = "symbolic_validator"
        return self.kernel.write(role, "constraints", "COMMIT", kind, payload, trace, **options)

    def predict(self, kind, **payload):
        payload = {"action_type": "pay", **payload}
        return self.kernel.write("sim_validator", "predictions", "COMMIT", kind, payload, "t")

    def propose(self, slot, kind, payload, trace="t", **options):
        return self.kernel.write("planner", slot, "PROPOSE", kind, payload, trace, **options).id

    def believe(self, *percepts, value=True, **options):
        payload = {"value": value, "depends_on": list(percepts)}
        proposal = self.propose("beliefs", "b", payload, **options)
        return self.kernel.commit_belief_from_proposal(proposal, "t")[1]

    def act(self, trace="t", predicted=False, **payload):
        proposal = self.propose("actions", "pay", payload, trace)
        return self.kernel.commit_action_from_proposal(proposal, trace, predicted)[1]

    def plan(self, *steps, trace="t"):
        proposal = self.propose("plans", "plan", {"steps": list(steps)}, trace)
        return self.kernel.validate_plan(proposal, trace)[1]

    def view(self, slot, trace="t", **options):
        return self.kernel.current_view(trace, **options)[slot]


@pytest.fixture(params=["memory", "sqlite"])
def board(request, store_path):
    clock = ManualClock()
    with (
        MemoryStore(clock) if request.param == "memory" else SqliteStore(store_path, clock) as store
    ):
        yield Board(store)

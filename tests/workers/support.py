from agentic.workers import BaseWorker


class Once(BaseWorker):
    """Calls `work(kernel, trace_id, view)` one time."""

    def __init__(self, work, worker_id="once", writes=()):
        super().__init__(worker_id, "planner", writes=frozenset(writes))
        self.work, self.done = work, False

    def should_activate(self, view):
        return not self.done

    def step(self, kernel, trace_id, view):
        self.done = True
        self.work(kernel, trace_id, view)
        return True


class Restless(BaseWorker):
    def should_activate(self, view):
        return True

    def step(self, kernel, trace_id, view):
        return True


def believe(kernel, trace, key="", **percept):
    kernel.write("tool", "percepts", "COMMIT", f"charge{key}", percept, trace)
    belief = {"value": True, "depends_on": [f"charge{key}"]}
    proposal = kernel.write("planner", "beliefs", "PROPOSE", f"due{key}", belief, trace)
    kernel.commit_belief_from_proposal(proposal.id, trace)
    return proposal.id


def believer(key="", **percept):
    return Once(lambda kernel, trace, _: believe(kernel, trace, key, **percept), "believer")

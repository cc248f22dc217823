"""Five workers watch a boiler, and learn from one process's refusals what the next may not do.

python examples/multi_episode.py          # both shifts, each in a process of its own
python examples/multi_episode.py night    # one shift, on the store in .agentic/boiler.db
"""

import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from agentic.workers import (
    AdaptiveWorker,
    BaseWorker,
    Kernel,
    Orchestrator,
    Role,
    Session,
    SimRule,
    SimulatorWorker,
    Slot,
    SqliteStore,
)

SHIFTS = {
    "day": {
        "live reading": {"value": 95},
        "cached reading": {"value": 96, "cached": True},
        "stale reading": {"value": 97, "stale": True},
        "another stale reading": {"value": 98, "stale": True},
        "normal reading": {"value": 60},
    },
    "night": {
        "cached reading": {"value": 96, "cached": True},
        "warm reading": {"value": 85},
        "live reading": {"value": 95},
    },
}
RULES = [
    SimRule("vent", 1.0, ["overheating"], {"temperature": {"value__gt": 90}}),
    SimRule("vent", -0.5, ["overheating"], {"temperature": {"value__lte": 90}}),
]


@dataclass
class Sensor(BaseWorker):
    worker_id: str = "sensor"
    writes: frozenset[Slot] = frozenset({"percepts"})
    reading: dict = field(default_factory=dict)

    def should_activate(self, view):
        return "temperature" not in view["percepts"]

    def step(self, kernel, trace_id, view):
        kernel.write("tool", "percepts", "COMMIT", "temperature", self.reading, trace_id)
        return True


@dataclass
class Analyst(BaseWorker):
    worker_id: str = "analyst"
    role: Role = "planner"
    reads: frozenset[Slot] = frozenset({"percepts"})
    writes: frozenset[Slot] = frozenset({"beliefs"})
    code: str | None = None

    def should_activate(self, view):
        return self.code is None and view["percepts"].get("temperature", {}).get("value", 0) > 80

    def step(self, kernel, trace_id, view):
        belief = {"value": True, "depends_on": ["temperature"]}
        proposal = kernel.write("planner", "beliefs", "PROPOSE", "overheating", belief, trace_id)
        _, self.code = kernel.commit_belief_from_proposal(proposal.id, trace_id)
        return True


@dataclass
class Actuator(BaseWorker):
    worker_id: str = "actuator"
    role: Role = "planner"
    reads: frozenset[Slot] = frozenset({"percepts", "predictions"})
    writes: frozenset[Slot] = frozenset({"actions"})
    code: str | None = None

    def should_activate(self, view):
        return self.code is None and "pred_vent" in view["predictions"]

    def step(self, kernel, trace_id, view):
        is_cached = view["percepts"]["temperature"].get("cached", False)
        action = {"requires_beliefs": ["overheating"], "uses_stale_data": is_cached}
        proposal = kernel.write("planner", "actions", "PROPOSE", "vent", action, trace_id)
        _, self.code = kernel.commit_action_from_proposal(proposal.id, trace_id, True)
        return True


def work(shift: str) -> None:
    with SqliteStore(".agentic/boiler.db") as store:
        kernel, session = Kernel(store=store), Session()
        adaptive = AdaptiveWorker(failure_threshold=2)
        for name, reading in SHIFTS[shift].items():
            learned = adaptive.analyze(store)
            analyst, actuator = Analyst(), Actuator()
            workers = [Sensor(reading=reading), analyst, SimulatorWorker(rules=RULES), actuator]
            result = Orchestrator(kernel, [*workers, adaptive]).run(session.episode_trace_id())
            if result.errors:
                sys.exit(str(result.errors))
            print(f"{shift}, {name}: {actuator.code or analyst.code or 'nothing to do'}")
            for constraint in learned:
                payload = result.view["constraints"][constraint]
                print(
                    f"  learned {constraint}: {payload['learned_from_count']} {payload['trigger']}"
                )


if __name__ == "__main__":
    if not sys.argv[1:]:
        with TemporaryDirectory() as folder:
            for shift in SHIFTS:
                command = [sys.executable, Path(__file__).resolve(), shift]
                subprocess.run(command, cwd=folder, check=True)
    elif sys.argv[1] in SHIFTS:
        work(sys.argv[1])
    else:
        sys.exit(__doc__)

"""The samples of a comparison with other orchestrators, and the targets that they are held to."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.harness import Figure

OURS = "agentic"
ENGINES = {
    OURS: "agentic",
    "langgraph": "LangGraph",
    "dbos": "DBOS",
    "burr": "Burr",
    "prefect": "Prefect",
    "sqlite": "Bare SQLite",
}
# By shape: the least that a peer's time per task may be, over ours.
TARGETS = {
    "chain": {"langgraph": 3, "dbos": 2, "burr": 0.7},
    "runs": {"langgraph": 2, "dbos": 2.5, "burr": 0.7},
    "fan-out": {"langgraph": 3, "dbos": 8},
    "workflows": {"langgraph": 4, "dbos": 8},
    "memory": {"langgraph": 2},
}
FLOOR_GOAL = 1.25


@dataclass(frozen=True)
class Sample:
    shape: str
    case: str
    engine: str
    way: str
    tasks: int
    seconds_per_task: float

    @property
    def target(self) -> float | None:
        return TARGETS[self.shape].get(self.engine)


def fastest(samples: list[Sample]) -> dict[str, dict[str, Sample]]:
    """By case and engine, the best sample of any way and round."""
    best: dict[str, dict[str, Sample]] = {sample.case: {} for sample in samples}
    for engine in ENGINES:
        for case, row in best.items():
            if own := [s for s in samples if (s.case, s.engine) == (case, engine)]:
                row[engine] = min(own, key=lambda sample: sample.seconds_per_task)
    return best


def figures(samples: list[Sample]) -> Iterator[Figure]:
    for case, row in fastest(samples).items():
        for engine, best in row.items():
            name = f"{case}: {ENGINES[engine]} ({best.way})"
            yield Figure(name, best.seconds_per_task * 1e6, "µs a task")
        if ours := row.pop(OURS, None):
            for peer in row.values():
                yield from ratios(ours, peer)


def ratios(ours: Sample, peer: Sample) -> Iterator[Figure]:
    ratio = peer.seconds_per_task / ours.seconds_per_task
    if peer.engine == "sqlite":
        yield Figure("  ours / bare SQLite", 1 / ratio, at_most=FLOOR_GOAL, is_goal=True)
        return
    name = f"  {ENGINES[peer.engine]} / ours, {peer.case}"
    yield Figure(name, ratio, at_least=peer.target)
    if peer.engine == "burr":
        yield Figure(name, ratio, at_least=1, is_goal=True)

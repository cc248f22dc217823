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
    "chain": {"langgraph": 2.5, "dbos": 4, "burr": 0.6},
    "runs": {"langgraph": 2.5, "dbos": 3.5, "burr": 0.5},
    "fan-out": {"langgraph": 4, "dbos": 12},
    "workflows": {"langgraph": 4, "dbos": 12},
    "memory": {"langgraph": 3},
}
TIME_UNIT = "µs"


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
            column = ENGINES[engine]
            yield Figure(case, best.seconds_per_task * 1e6, TIME_UNIT, column=column)
            if engine != OURS and OURS in row:
                ratio = best.seconds_per_task / row[OURS].seconds_per_task
                yield Figure(case, ratio, "times", at_least=best.target, column=column)

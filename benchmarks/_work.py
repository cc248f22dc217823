"""The work that every engine is given, and the results that it must return."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

NO_WORKFLOWS = "The recorded workflows are left out: set $AGENTIC_WORKFLOWS to their folder."


def increment(n: int) -> int:
    return n + 1


def total(values: list[int]) -> int:
    return sum(values)


def combine(number: int, values: list[int]) -> int:
    """A recorded task's stand-in. It depends on every parent, so a lost edge shows."""
    return (number + 1 + sum(values)) % 1_000_003


@dataclass(frozen=True)
class Chains:
    """`runs` runs, one after another, that each count to `length`."""

    length: int
    runs: int = 1

    @property
    def tasks(self) -> int:
        return self.length * self.runs

    def expected(self) -> list[int]:
        return [self.length] * self.runs

    def at_most(self, tasks: int) -> "Chains":
        return Chains(min(self.length, tasks), min(self.runs, max(1, tasks // self.length)))


@dataclass(frozen=True)
class FanOut:
    """`width` tasks that are free to run at once, and one that sums them."""

    width: int

    @property
    def tasks(self) -> int:
        return self.width + 1

    def expected(self) -> int:
        return sum(range(1, self.width + 1))

    def at_most(self, tasks: int) -> "FanOut":
        return type(self)(min(self.width, tasks - 1))


class FanOutInMemory(FanOut):
    """The same, on the engine's store that keeps nothing."""


@dataclass(frozen=True)
class Workflow:
    """Tasks are numbered from 0, each after its parents."""

    parents: list[list[int]]
    seconds: list[float]

    @property
    def tasks(self) -> int:
        return len(self.parents)

    def expected(self) -> list[int]:
        values: list[int] = []
        for number, parents in enumerate(self.parents):
            values.append(combine(number, [values[parent] for parent in parents]))
        return values

    def at_most(self, tasks: int) -> "Workflow":
        return Workflow(self.parents[:tasks], self.seconds[:tasks])

    def finishes(self, durations: Iterable[float]) -> list[float]:
        """When each task ends, if each starts as soon as its parents have ended."""
        ends: list[float] = []
        for parents, duration in zip(self.parents, durations, strict=True):
            ends.append(max((ends[parent] for parent in parents), default=0) + duration)
        return ends

    def levels(self) -> list[list[int]]:
        """Groups of tasks that need only earlier groups."""
        depths = self.finishes([1] * self.tasks)
        return [
            [number for number, depth in enumerate(depths) if depth == level]
            for level in sorted(set(depths))
        ]


Work = Chains | FanOut | Workflow


def recorded_workflows() -> dict[str, Workflow]:
    """By name, smallest first. Each JSON file has `tasks`, with `id`, `parents` and `seconds`."""
    named = os.environ.get("AGENTIC_WORKFLOWS")
    folder = Path(named) if named else Path(__file__).parents[2] / "shared/data/workflows"
    workflows = {}
    for file in folder.glob("*.json"):
        tasks = json.loads(file.read_text())["tasks"]
        numbers = {task["id"]: number for number, task in enumerate(tasks)}
        parents = [[numbers[parent] for parent in task["parents"]] for task in tasks]
        workflows[file.stem] = Workflow(parents, [task["seconds"] for task in tasks])
    if named and not workflows:
        raise SystemExit(f"$AGENTIC_WORKFLOWS is {named}, which holds no .json file")
    return dict(sorted(workflows.items(), key=lambda item: item[1].tasks))

"""A run's steps: those that its code declared, and one for each name that a flow has called."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from itertools import accumulate
from typing import Any

Steps = dict[str, dict[str, Any]]

_NONE_DECLARED: dict[str, Any] = {"goal": "", "graph": {}}


class Outline:
    __slots__ = ("called", "declared", "steps")

    def __init__(self) -> None:
        self.called: Steps = {}
        self.declare(_NONE_DECLARED)

    @property
    def goal(self) -> str:
        return str(self.declared["goal"])

    def declare(self, declared: dict[str, Any]) -> None:
        self.declared = declared
        # By path. Until a flow adds to it, it is shared with the plan's other runs.
        self.steps: Steps = declared["graph"] | self.called if self.called else declared["graph"]

    def add_call(self, path: str, call: dict[str, Any]) -> Iterable[dict[str, Any]]:
        """The first call of its name. Gives the steps that it adds."""
        step, scope = call.get("step", {}), path[: path.rfind("/") + 1]
        own = {"task": call["name"], **step} | {
            "layers": ["calls", *step.get("layers", ["task"])],
            "after": [name for name in step.get("after", ()) if scope + name in self.called],
        }
        added = {path: own} | {f"{path}/{id}": inner for id, inner in call.get("graph", {}).items()}
        if not self.called:
            self.steps = dict(self.steps)
        self.called |= added
        self.steps |= added
        return added.values()

    def in_order(self) -> Steps:
        """Each step's own steps come right after it, whenever they were called."""
        if not self.called:
            return self.steps
        places = {path: place for place, path in enumerate(self.steps)}
        return dict(sorted(self.steps.items(), key=partial(_lineage, places)))


def _lineage(places: dict[str, int], step: tuple[str, Any]) -> list[int]:
    paths = accumulate(step[0].split("/"), lambda outer, name: f"{outer}/{name}")
    return [places.get(path, -1) for path in paths]

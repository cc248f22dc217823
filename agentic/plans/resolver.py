"""The graph of a plan's steps, on networkx."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from agentic.errors import PlanError, Problem
from agentic.text import suggest


class DependencyResolver:
    """Orders steps, given what each one depends on, and finds cycles and missing steps."""

    def __init__(self, dependencies: Mapping[str, Iterable[str]] | None = None) -> None:
        import networkx

        self._graph: networkx.DiGraph[str] = networkx.DiGraph()
        self._position: dict[str, int] = {}
        for step, needed in (dependencies or {}).items():
            self.add(step, needed)

    def add(self, step: str, dependencies: Iterable[str] = ()) -> None:
        """Add a step, with the steps that must come before it."""
        self._position.setdefault(step, len(self._position))
        self._graph.add_node(step)
        self._graph.add_edges_from((needed, step) for needed in dependencies)

    def problems(self) -> list[Problem]:
        """The missing steps and the cycles."""
        import networkx

        problems = [
            Problem(step, f"depends on {name!r}, which is no step; {suggest(name, self._position)}")
            for name in self._graph
            if name not in self._position
            for step in self._graph.successors(name)
        ]
        # Searching a whole graph for a cycle can take seconds, so search only where one is.
        if not networkx.is_directed_acyclic_graph(self._graph):
            for component in networkx.strongly_connected_components(self._graph):
                first = min(component, key=lambda step: self._position.get(step, 0))
                if len(component) > 1 or self._graph.has_edge(first, first):
                    cycle = networkx.find_cycle(self._graph.subgraph(component), first)
                    path = " -> ".join([*(edge[0] for edge in cycle), cycle[0][0]])
                    fix = "remove one of these edges, or use until() to repeat a step"
                    problems.append(Problem(cycle[0][0], f"is in a cycle: {path}; {fix}"))
        return problems

    def order(self) -> list[str]:
        """Each step after all that it depends on, and otherwise in the order added."""
        import networkx

        if problems := self.problems():
            raise PlanError("the steps cannot be ordered", problems)
        key = self._position.__getitem__
        return list(networkx.lexicographical_topological_sort(self._graph, key=key))

    def below(self, step: str) -> list[str]:
        """The steps that depend on this one, directly or not."""
        import networkx

        return sorted(networkx.descendants(self._graph, step), key=self._position.__getitem__)

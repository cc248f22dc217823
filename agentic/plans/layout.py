"""A layered layout of an acyclic graph, top to bottom: sizes and edges in, coordinates out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import groupby, pairwise
from statistics import fmean

Point = tuple[float, float]

# Edges get a lane through each layer that they cross, until there are this many per node.
_LANES_PER_NODE = 8
_SWEEPS = 3


@dataclass(frozen=True)
class Rect:
    """`x` and `y` are its top left corner."""

    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Layout:
    width: float
    height: float
    nodes: dict[str, Rect]
    # From the bottom of the source to the top of the target.
    edges: dict[tuple[str, str], list[Point]]


@dataclass(eq=False)
class _Slot:
    """A place in a layer: a node, or the lane of an edge that passes through."""

    layer: int
    width: float = 0.0
    centre: float = 0.0
    above: list[_Slot] = field(default_factory=list)
    below: list[_Slot] = field(default_factory=list)


def layout(
    sizes: Mapping[str, tuple[float, float]],
    edges: Iterable[tuple[str, str]],
    gap: float = 24,
    layer_gap: float = 40,
) -> Layout:
    """Place nodes of these (width, height). Edges to nodes that are not given are left out."""
    sources: dict[str, dict[str, None]] = {id: {} for id in sizes}
    for source, target in edges:
        if source in sizes and target in sizes:
            sources[target][source] = None
    depth: dict[str, int] = {}
    for id in TopologicalSorter(sources).static_order():
        depth[id] = max((depth[source] + 1 for source in sources[id]), default=0)
    slots = {id: _Slot(depth[id], width) for id, (width, _) in sizes.items()}
    routes = _routes(slots, sources)
    layers: list[list[_Slot]] = [[] for _ in range(max(depth.values(), default=-1) + 1)]
    for slot in (*slots.values(), *(lane for route in routes.values() for lane in route[1:-1])):
        layers[slot.layer].append(slot)
    width = _arrange(layers, gap)

    heights = [0.0] * len(layers)
    for id, (_, height) in sizes.items():
        heights[depth[id]] = max(heights[depth[id]], height)
    tops = [0.0]
    for height in heights:
        tops.append(tops[-1] + height + layer_gap)
    nodes = {id: Rect(s.centre - s.width / 2, tops[s.layer], *sizes[id]) for id, s in slots.items()}
    lines = {}
    for (source, target), route in routes.items():
        points = [(route[0].centre, nodes[source].y + nodes[source].height)]
        points.append((route[0].centre, tops[route[0].layer] + heights[route[0].layer]))
        for lane in route[1:-1]:
            top = tops[lane.layer]
            points += [(lane.centre, top), (lane.centre, top + heights[lane.layer])]
        points.append((route[-1].centre, nodes[target].y))
        lines[source, target] = [point for point, _ in groupby(points)]
    return Layout(width, max(0.0, tops[-1] - layer_gap), nodes, lines)


def svg_path(points: list[Point]) -> str:
    """An edge as the `d` of an SVG path, which leaves and arrives vertically."""
    path = f"M{points[0][0]:.1f},{points[0][1]:.1f}"
    for (x0, y0), (x1, y1) in pairwise(points):
        middle = (y0 + y1) / 2
        path += f" C{x0:.1f},{middle:.1f} {x1:.1f},{middle:.1f} {x1:.1f},{y1:.1f}"
    return path


def _routes(
    slots: dict[str, _Slot], sources: dict[str, dict[str, None]]
) -> dict[tuple[str, str], list[_Slot]]:
    spare = _LANES_PER_NODE * len(slots)
    routes = {}
    for target, its_sources in sources.items():
        for source in its_sources:
            crossed = range(slots[source].layer + 1, slots[target].layer)
            lanes = [_Slot(layer) for layer in crossed] if len(crossed) <= spare else []
            spare -= len(lanes)
            routes[source, target] = route = [slots[source], *lanes, slots[target]]
            for upper, lower in pairwise(route):
                upper.below.append(lower)
                lower.above.append(upper)
    return routes


def _arrange(layers: list[list[_Slot]], gap: float) -> float:
    """Draw each slot towards its neighbours, which also undoes crossings. Gives the width."""
    for layer in layers:
        _settle(layer, dict.fromkeys(layer, 0.0), gap)
    for is_downwards in (True, False) * _SWEEPS + (True,):
        for layer in layers if is_downwards else reversed(layers):
            terms = {}
            for slot in layer:
                neighbours = slot.above if is_downwards else slot.below
                terms[slot] = fmean([other.centre for other in neighbours] or [slot.centre])
            _settle(layer, terms, gap)
    slots = [slot for layer in layers for slot in layer]
    left = min((slot.centre - slot.width / 2 for slot in slots), default=0.0)
    for slot in slots:
        slot.centre -= left
    return max((slot.centre + slot.width / 2 for slot in slots), default=0.0)


def _settle(layer: list[_Slot], terms: dict[_Slot, float], gap: float) -> None:
    """As near to the terms as they fit: slots that would overlap move together, as a block."""
    layer.sort(key=lambda slot: round(terms[slot], 3))
    offsets, end = [], 0.0
    blocks: list[tuple[float, int]] = []
    for slot in layer:
        offsets.append(end + slot.width / 2)
        end += slot.width + gap
        total, count = terms[slot] - offsets[-1], 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            earlier_total, earlier_count = blocks.pop()
            total, count = total + earlier_total, count + earlier_count
        blocks.append((total, count))
    shifts = (total / count for total, count in blocks for _ in range(count))
    for slot, offset, shift in zip(layer, offsets, shifts, strict=True):
        slot.centre = offset + shift

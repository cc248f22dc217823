"""Plans as HTML for notebooks: inline SVG in the page's own text colour, with no script."""

from __future__ import annotations

import html
from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len

from agentic.errors import AgenticError
from agentic.plans.layout import Rect, layout, svg_path
from agentic.plans.picture import Box, picture_of
from agentic.text import count, printable, shorten

if TYPE_CHECKING:
    from agentic.plans.plan import Plan

MOST_BOXES = 60
GREY, BLUE, GREEN, AMBER, RED = "#8b949e", "#2f81f7", "#2da44e", "#d4940a", "#e5484d"

_MOST_ARROWS = 240
_MOST_LINES = 5
_LONGEST_LINE = 36
_CHARACTER, _LINE, _PADDING = 7.3, 16, 10
_SHAPE_COLOURS = {"task": GREY, "each": BLUE, "person": AMBER, "wait": GREY}


class Card(NamedTuple):
    lines: list[str]
    colour: str


def escaped(text: str, longest: int = 200) -> str:
    return html.escape(printable(shorten(text, longest)))


def figure(title: str, subtitle: str, *parts: str) -> str:
    # The classes keep a notebook from typesetting what stands between dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="font:13px system-ui,sans-serif">'
        f'<p><b>{escaped(title)}</b> <span style="opacity:.7">{escaped(subtitle)}</span></p>'
        f"{''.join(parts)}</div>"
    )


def plan_html(plan: Plan) -> str:
    if plan.kind == "flow":
        told = "<p>Its steps are its calls, so only a run of it can be drawn.</p>"
        return figure(f"Flow {plan.name}", plan.goal, told)
    try:
        picture = picture_of(plan.blueprint())
    except AgenticError as error:
        return figure(f"Plan {plan.name}", "cannot be drawn", f"<p>{escaped(str(error), 2000)}</p>")
    cards = {box.id: _card(box) for box in picture.boxes[:MOST_BOXES]}
    arrows = {(a.source.id, a.target.id): a.carries_required_data for a in picture.arrows}
    subtitle = count(len(picture.boxes), "step") + (f": {plan.goal}" if plan.goal else "")
    return figure(f"Plan {plan.name}", subtitle, graph_html(cards, arrows, len(picture.boxes)))


def _card(box: Box) -> Card:
    inner = [f"sub-plan of {count(len(box.inner.boxes), 'step')}"] if box.inner else []
    return Card(box.lines + inner, _SHAPE_COLOURS[box.shape])


def graph_html(cards: Mapping[str, Card], arrows: Mapping[tuple[str, str], bool], of: int) -> str:
    """`arrows` says which are solid. The cards are the first few `of` so many steps."""
    between = [pair for pair in arrows if pair[0] in cards and pair[1] in cards]
    lines = {
        id: [printable(shorten(line, _LONGEST_LINE)) for line in card.lines[:_MOST_LINES]]
        for id, card in cards.items()
    }
    placed = layout({id: _size(lines[id]) for id in cards}, islice(between, _MOST_ARROWS), 20, 32)
    shapes = [_arrow(points, arrows[pair]) for pair, points in placed.edges.items()]
    shapes += [_box(placed.nodes[id], lines[id], card) for id, card in cards.items()]
    left_out = {"step": of - len(cards), "arrow": len(between) - len(placed.edges)}
    notes = [f"<p>Not drawn: {count(n, f'more {what}')}.</p>" for what, n in left_out.items() if n]
    width, height = round(placed.width) + 4, round(placed.height) + 4
    return (
        '<div style="overflow:auto;max-height:560px">'
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="Graph of the steps" '
        f'width="{width}" height="{height}" viewBox="-2 -2 {width} {height}" '
        'style="max-width:none" font-family="ui-monospace,Menlo,Consolas,monospace" '
        f'font-size="12" text-anchor="middle">{"".join(shapes)}</svg></div>{"".join(notes)}'
    )


def _size(lines: list[str]) -> tuple[float, float]:
    return max(map(cell_len, lines)) * _CHARACTER + 2 * _PADDING, len(lines) * _LINE + _PADDING + 2


def _arrow(points: list[tuple[float, float]], is_solid: bool) -> str:
    (x, y), dashes = points[-1], "" if is_solid else ' stroke-dasharray="4 3"'
    return (
        f'<path d="{svg_path([*points[:-1], (x, y - 6)])}" fill="none" stroke="{GREY}"{dashes}/>'
        f'<path d="M{x:.1f},{y:.1f} l-3.5,-7 h7 z" fill="{GREY}"/>'
    )


def _box(at: Rect, lines: list[str], card: Card) -> str:
    texts = (
        f'<text x="{at.x + at.width / 2:.1f}" y="{at.y + 18 + n * _LINE:.1f}" fill="currentColor" '
        + ('opacity=".75"' if n else 'font-weight="bold"')
        + f">{html.escape(line)}</text>"
        for n, line in enumerate(lines)
    )
    return (
        f"<g><title>{escaped(', '.join(card.lines), 400)}</title>"
        f'<rect x="{at.x:.1f}" y="{at.y:.1f}" width="{at.width:.1f}" height="{at.height}" rx="6" '
        f'fill="{card.colour}" fill-opacity=".13" stroke="{card.colour}"/>{"".join(texts)}</g>'
    )

"""A plan's picture, written as Mermaid or as DOT."""

from __future__ import annotations

import re
from collections.abc import Iterator

from agentic.plans.picture import Picture, picture_of
from agentic.plans.plan import Plan

_MERMAID_SHAPES = {
    "task": '["{}"]',
    "each": '[["{}"]]',
    "person": '{{{{"{}"}}}}',
    "wait": '(["{}"])',
}
_DOT_SHAPES = {"task": "box", "each": "box3d", "person": "hexagon", "wait": "ellipse"}


def to_mermaid(plan: Plan, picture: Picture | None = None) -> str:
    return "\n".join(["flowchart TD", *_mermaid(picture or picture_of(plan.blueprint()), "  ")])


def _mermaid(picture: Picture, indent: str) -> Iterator[str]:
    for box in picture.boxes:
        lines = [_mermaid_text(line) for line in box.lines]
        if box.inner is None:
            yield indent + box.id + _MERMAID_SHAPES[box.shape].format("<br>".join(lines))
        else:
            yield f'{indent}subgraph {box.id}["{" / ".join(lines)}"]'
            yield from _mermaid(box.inner, indent + "  ")
            yield f"{indent}end"
    for arrow in picture.arrows:
        line = "-->" if arrow.carries_required_data else "-.->"
        label = f'|"{arrow.label}"|' if arrow.label else ""
        yield f"{indent}{arrow.source.id} {line}{label} {arrow.target.id}"


def _mermaid_text(text: str) -> str:
    """Labels are read as HTML and Markdown, so all but plain words become character codes."""
    unsafe = r"[^\w ,?:]|:(?! )|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(unsafe, lambda found: f"#{ord(found[0])};", text)


def to_dot(plan: Plan, picture: Picture | None = None) -> str:
    body = _dot(picture or picture_of(plan.blueprint()), "  ")
    return "\n".join([f"digraph {_dot_text([plan.name])} {{", "  compound=true", *body, "}"])


def _dot(picture: Picture, indent: str) -> Iterator[str]:
    for box in picture.boxes:
        label = f"label={_dot_text(box.lines)}"
        if box.inner is None:
            yield f"{indent}{box.id} [{label}, shape={_DOT_SHAPES[box.shape]}]"
        else:
            yield f"{indent}subgraph cluster_{box.id} {{"
            yield f"{indent}  {label}"
            # An arrow needs a node to aim at; it is cut off at the cluster's border.
            yield f"{indent}  {box.id} [shape=point, style=invis]"
            yield from _dot(box.inner, indent + "  ")
            yield f"{indent}}}"
    for arrow in picture.arrows:
        attributes = [f'label="{arrow.label}"'] if arrow.label else []
        attributes += [] if arrow.carries_required_data else ["style=dashed"]
        ends = (("ltail", arrow.source), ("lhead", arrow.target))
        attributes += [f"{end}=cluster_{box.id}" for end, box in ends if box.inner]
        listed = f" [{', '.join(attributes)}]" if attributes else ""
        yield f"{indent}{arrow.source.id} -> {arrow.target.id}{listed}"


def _dot_text(lines: list[str]) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'

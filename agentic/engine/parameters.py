"""A node's parameters before defaults and edits, with their digest and the limit on their size."""

from __future__ import annotations

from collections.abc import Container, Iterable
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.inputs.references import Secret, find
from agentic.strict_json import Path

if TYPE_CHECKING:
    from agentic.engine.node import Node

_SHORT_TEXT = 80


class NotReady(Exception):
    """A step that the parameters read has not produced its value."""


class Resolved:
    """The values share structure with their sources. The digest leaves out those in `but`."""

    __slots__ = ("_is_large", "_node", "basis", "values")

    def __init__(self, node: Node, values: dict[str, Any], but: Container[str] = ()) -> None:
        self._node = node
        self.values = values
        compared = {k: v for k, v in values.items() if k not in but} if but else values
        text = strict_json.canonical(compared)
        self.basis = sha256(text.encode()).hexdigest()[:20]
        self._is_large = len(text) > strict_json.MAX_BYTES // 2

    def secrets_in(self, parameters: Any) -> list[Path]:
        may_have = self._node.parent.has_secrets
        return [path for path, _ in find(parameters, Secret)] if may_have else []

    def check_size(self, parameters: Any) -> None:
        """What a step is handed as it is stored has met the limit, and does not count again."""
        if self._is_large:
            node = self._node
            sources = [source for source in node.sources() if not isinstance(source, str)]
            sources += [member for need, _ in node.needs for member in node.run.walk(need.state)]
            handed = _parts([node.parent.values, *(source.output for source in sources)])
            strict_json.check_size(_without(parameters, handed), f"the input of task {node.id!r}")


def _name(value: Any) -> int | str:
    """A long text may be joined anew each time that it is read."""
    return value if isinstance(value, str) and len(value) > _SHORT_TEXT else id(value)


def _parts(values: Iterable[Any]) -> dict[int | str, Any]:
    found, stack = {}, list(values)
    while stack:
        if isinstance(value := stack.pop(), dict | list | str) and _name(value) not in found:
            found[_name(value)] = value
            if not isinstance(value, str):
                stack += value.values() if isinstance(value, dict) else value
    return found


def _without(value: Any, parts: dict[int | str, Any]) -> Any:
    if _name(value) in parts:
        return 0
    if isinstance(value, dict):
        return {key: _without(item, parts) for key, item in value.items()}
    return [_without(item, parts) for item in value] if isinstance(value, list) else value

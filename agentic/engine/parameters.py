"""A node's parameters before defaults and edits, with their digest and their stored form."""

from __future__ import annotations

from hashlib import sha256
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.inputs.references import Secret, find
from agentic.journal import links
from agentic.strict_json import Path
from agentic.tasks.state import Change

if TYPE_CHECKING:
    from agentic.engine.node import Node

# Below this many characters, a copy is about as small as a link.
_WORTH_LINKING = 400


class NotReady(Exception):
    """A step that the parameters read has not produced its value."""


class Resolved:
    """The values share structure with their sources. `but` names one that the digest leaves out."""

    __slots__ = ("_is_large", "_node", "basis", "values")

    def __init__(self, node: Node, values: dict[str, Any], but: str | None = None) -> None:
        self._node = node
        self.values = values
        compared = values if but is None else {k: v for k, v in values.items() if k != but}
        text = strict_json.canonical(compared)
        self.basis = sha256(text.encode()).hexdigest()[:20]
        self._is_large = len(text) > _WORTH_LINKING

    def secrets_in(self, parameters: Any) -> list[Path]:
        may_have = self._node.parent.has_secrets
        return [path for path, _ in find(parameters, Secret)] if may_have else []

    def packed(self, parameters: Any) -> Change | None:
        """The parameters as they are stored, if that differs. Enforces the limit on their size."""
        if not self._is_large:
            return None
        node = self._node
        origins = {
            id(part): origin for part, origin in node.parent.origins(node) if _is_bulky(part)
        }
        inline, found = links.pack(parameters, origins)
        strict_json.check_size(inline, f"the input of task {node.id!r}")
        return {"parameters": inline, "links": found} if found else None


def _is_bulky(value: Any) -> bool:
    return (
        len(value) > (80 if isinstance(value, str) else 0) if hasattr(value, "__len__") else False
    )

"""A checked plan document in words, with its inputs in their places."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from agentic.planner.conditions import COMPARISONS, unless_lost
from agentic.tasks.definition import AnyDefinition
from agentic.text import printable

_LONGEST = 100_000
_PATH = re.compile(r"([^.\[]+)(.*)", re.DOTALL)
_PLAIN = re.compile(r"[\w.\[\]-]*")


def describe(
    document: dict[str, Any], inputs: dict[str, Any], catalog: Mapping[str, AnyDefinition]
) -> str:
    """Whatever has no words here, as an approver's edit may have, is shown as JSON."""
    words = {name: _json(value) for name, value in inputs.items()}
    text = "\n".join(map(printable, _Wording(document["steps"], words, catalog, "").lines()))
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}\n... the document has the rest"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _name(text: str) -> str:
    """Quoted unless it is plain, so that a model's text cannot pass for ours."""
    return text if _PLAIN.fullmatch(text) else _json(text)


class _Wording:
    def __init__(
        self,
        steps: dict[str, Any],
        inputs: dict[str, str],
        catalog: Mapping[str, AnyDefinition],
        prefix: str,
    ) -> None:
        self._steps, self._inputs, self._catalog = steps, inputs, catalog
        self._numbers = {id: f"{prefix}{number}" for number, id in enumerate(steps, 1)}

    def lines(self) -> Iterator[str]:
        for id, node in self._steps.items():
            number, given = self._numbers[id], node.get("with", {})
            head = f"{number}. "
            if condition := self._condition(node.get("when"), is_inner=False):
                head += f"If {condition}: "
            words = {name: self._value(value) for name, value in given.items()}
            for name, value in given.items():
                if isinstance(value, dict) and set(value) == {"$each"}:
                    head += f"For each {_name(name)} of {self._value(value['$each'])}: "
                    words[name] = f"that {_name(name)}"
            rest = {k: v for k, v in node.items() if k not in ("task", "with", "when", "after")}
            if "plan" in node and set(node["plan"]) == {"steps"}:
                inner = _Wording(rest.pop("plan")["steps"], words, self._catalog, f"{number}.")
                yield f"{head}{_json(rest) if rest else ''}".rstrip()
                yield from (f"   {line}" for line in inner.lines())
                continue
            arguments = ", ".join(f"{_name(name)} = {value}" for name, value in words.items())
            call = f"{node.get('task', id)}({arguments}){self._guards(node.get('task', ''))}"
            yield f"{head}{call} {_json(rest) if rest else ''}".rstrip()

    def _guards(self, name: str) -> str:
        if name not in self._catalog:
            return ""
        options = self._catalog[name].options
        guards = ["once"] * options.once
        if options.approval:
            guards.append("may ask for approval" if options.approval.when else "asks for approval")
        if options.tags:
            guards.append(f"tags: {', '.join(options.tags)}")
        return f" [{'; '.join(guards)}]" if guards else ""

    def _value(self, node: Any) -> str:
        if isinstance(node, list):
            return f"[{', '.join(map(self._value, node))}]"
        path = node["$from"] if isinstance(node, dict) and set(node) == {"$from"} else None
        if not isinstance(path, str) or not (found := _PATH.fullmatch(path)):
            return _json(node)
        source, field = found.groups()
        if source != "input":
            whole = f"step {self._numbers[source]}"
            field = field or "output"
        elif (found := _PATH.fullmatch(field[1:])) and found[1] in self._inputs:
            whole, field = self._inputs[found[1]], found[2]
        else:
            return _json(node)
        return f"{whole}'s {_name(field.removeprefix('.'))}" if field else whole

    def _condition(self, node: dict[str, Any] | None, *, is_inner: bool = True) -> str:
        """Empty for one that only keeps the steps in order."""
        if node is None or (not is_inner and self._is_order(node)):
            return ""
        if "not" in node:
            return f"not ({self._condition(node['not'])})"
        if parts := node.get("all", node.get("any")):
            if "all" in node and not is_inner:
                parts = [part for part in parts if not self._is_order(part)]
                if len(parts) == 1:
                    return self._condition(parts[0], is_inner=False)
            joined = (" and " if "all" in node else " or ").join(map(self._condition, parts))
            return f"({joined})" if is_inner and parts[1:] else joined
        subject = self._value({key: item for key, item in node.items() if key not in COMPARISONS})
        said = [
            f"{subject} {v} {self._value(node[k])}" for k, v in COMPARISONS.items() if k in node
        ]
        return f"({' and '.join(said)})" if said[1:] else said[0] if said else subject

    def _is_order(self, node: dict[str, Any]) -> bool:
        return any(node == unless_lost(id) for id in self._steps)

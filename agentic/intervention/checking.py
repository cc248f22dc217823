"""Checking an edit or an answer against its request, which holds all the rules."""

from __future__ import annotations

import math
import shlex
from collections.abc import Mapping
from typing import Any

from agentic import strict_json
from agentic.errors import InputError, Problem
from agentic.inputs.hints import to_json
from agentic.inputs.validator import InputValidator
from agentic.tasks.amounts import as_limits
from agentic.tasks.definition import missing_outputs


def checked_edits(body: dict[str, Any], edits: Mapping[str, Any] | None) -> dict[str, Any]:
    """The new parameters and what changed in them, or nothing if nothing did."""
    if body["kind"] == "budget":
        return _raised(body, {} if edits is None else edits)
    if edits is None:
        return {}
    if not isinstance(edits, Mapping):
        raise InputError('an edit must map parameters to new values, such as {"amount": 80}')
    old, secrets = body["parameters"], [tuple(path) for path in body.get("secrets", ())]
    changed = _differences(old, to_json(dict(edits), what="the edit", known=old))
    if not changed:
        return {}
    if problems := [Problem(name, why) for name in changed if (why := _why_fixed(body, name))]:
        raise InputError("the edit is not valid", problems)
    validator = InputValidator(body.get("schema", True), trusted=True)
    new = validator.validate(old | changed, what="the edit", skip=secrets)
    strict_json.check_size(new, "the edited input")
    changed = _differences(old, {name: new[name] for name in changed})
    return {"parameters": new, "edits": changed} if changed else {}


def _why_fixed(body: dict[str, Any], name: str) -> str | None:
    editable = body.get("routing", {}).get("editable")
    if editable is not None and name not in editable:
        others = f"only {', '.join(editable)}" if editable else "no parameter"
        return f"may not be edited; {others} may"
    if any(path[0] == name for path in body.get("secrets", ())):
        return "holds a secret, so only the plan's code can change it"
    return None


def _raised(body: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """With a limit as it is, the run would only ask again."""
    old, schema = body["parameters"], body["schema"]
    if not (changed := _differences(old, as_limits(given, "the higher limit"))):
        name, rule = next(it for it in schema["properties"].items() if "exclusiveMinimum" in it[1])
        more = (math.floor(rule["exclusiveMinimum"]) + 1) * 2
        raise InputError(
            f"request {body['id']} needs a higher limit, as in approve(id, {{{name!r}: {more}}}) "
            f"or `agentic approve {body['id']} --set {shlex.quote(f'{name}={more}')}`",
            [Problem(name, f"must be more than {rule['exclusiveMinimum']}")],
        )
    InputValidator(schema, trusted=True).validate(old | changed, what="the higher limit")
    return {"parameters": old | changed, "edits": changed}


def _differences(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    text = strict_json.canonical
    return {k: v for k, v in new.items() if k not in old or text(old[k]) != text(v)}


def checked_answer(body: dict[str, Any], value: Any) -> Any:
    shown = [body.get(name) for name in ("suggestion", "refused", "late")]
    value = to_json(value, what="the answer", known=shown)
    strict_json.check_size(value, "the answer")
    if body.get("answer_schema") is not None:
        value = InputValidator(body["answer_schema"], trusted=True).validate(
            value, what="the answer"
        )
    if problems := missing_outputs(body.get("required_outputs", []), value):
        raise InputError("the answer is not valid", problems)
    return value

"""From text that a person typed to JSON values."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.cli.input_check import refuse_unfit
from agentic.errors import InputError
from agentic.formats import parse_json, read_document
from agentic.inputs.compatibility import RuledOut, Shape

if TYPE_CHECKING:
    from agentic.journal.request import Request
    from agentic.plans.plan import Plan

_YES_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


def read_value(text: str, shape: Shape) -> Any:
    """Text where the shape allows text; otherwise JSON if it parses, else text."""
    if shape.types is not None and "string" in shape.types:
        return text
    try:
        value = strict_json.parse(text)
    except strict_json.NotJson:
        return text
    # Nothing says that "1.10" is a number, and as one it would read back as 1.1.
    if shape.types is None and isinstance(value, int | float) and strict_json.dumps(value) != text:
        return text
    return value


def read_answer(text: str, request: Request) -> Any:
    shape = Shape(request.answer_schema)
    types, word = shape.types or frozenset(), text.strip().lower()
    if "boolean" in types and "string" not in types and word in _YES_NO:
        return _YES_NO[word]
    return read_value(text, shape)


def read_edits(pairs: Iterable[str], request: Request) -> dict[str, Any]:
    shape = Shape(request.schema)
    return {key: read_value(text, _field(shape, key)) for key, text in _split(pairs).items()}


def read_budget(pairs: Iterable[str]) -> dict[str, Any] | None:
    """None if none was given, which keeps a stored one."""
    number = Shape({"type": "number"})
    return {name: read_value(text, number) for name, text in _split(pairs).items()} or None


def read_inputs(plan: Plan, pairs: Iterable[str], file: str | None) -> dict[str, Any] | None:
    """None if none were given, which is how a run is resumed."""
    texts = _split(pairs)
    if file is None and not texts:
        return None
    inputs = {} if file is None else _read_file(file)
    declared = Shape(plan.input_validator.schema if plan.input_validator else None)
    for key, text in texts.items():
        if (shape := _field(declared, key)).types is None:
            shape = plan.blueprint().input_shapes.get(key, shape)
        inputs[key] = read_value(text, shape)
    refuse_unfit(plan, inputs)
    return inputs


def _field(shape: Shape, key: str) -> Shape:
    try:
        return shape.child(key)
    except RuledOut:  # validation reports it, with every other problem
        return Shape(None)


def _split(pairs: Iterable[str]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not key or not equals:
            raise InputError(f"{pair!r} is not KEY=VALUE; write it as in amount=80")
        if key in texts:
            raise InputError(f"{key!r} is given twice; give it once, and a list as {key}='[1, 2]'")
        texts[key] = text
    return texts


def _read_file(file: str) -> dict[str, Any]:
    inputs = _read_stdin() if file == "-" else read_document(file)
    if not isinstance(inputs, dict):
        raise InputError(f'--inputs {file} must hold one object, such as {{"order_id": "A-17"}}')
    return inputs


def _read_stdin() -> Any:
    try:
        text = sys.stdin.buffer.read(strict_json.MAX_BYTES + 1).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("--inputs - is not UTF-8 text; send it as UTF-8") from None
    return parse_json(text, "--inputs -")

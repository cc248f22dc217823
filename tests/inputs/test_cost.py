"""Only jsonschema looks at each part of a value that needs no conversion."""

import pytest

from agentic.inputs.conversion import Converter
from agentic.inputs.validator import InputValidator

TEXTS = {"type": "object", "additionalProperties": {"type": "string"}}
COUNTED = {"type": "object", "properties": {"n": {"type": "integer"}, "text": {"type": "string"}}}


@pytest.mark.parametrize(
    ("schema", "item", "most"), [(TEXTS, {"text": "a"}, 1), (COUNTED, {"n": 1, "text": "a"}, 101)]
)
def test_what_cannot_change_is_not_converted(monkeypatch, schema, item, most):
    seen, convert = [], Converter.convert
    monkeypatch.setattr(Converter, "convert", lambda *given: seen.append(1) or convert(*given))
    value = [item] * 100
    assert InputValidator({"type": "array", "items": schema}).validate(value) is value
    assert len(seen) <= most


def test_a_value_is_converted_at_any_depth_of_a_long_chain_of_references():
    chain = {str(n): {"properties": {"next": {"$ref": f"#/$defs/{n + 1}"}}} for n in range(400)} | {
        "400": {}
    }
    chain["20"]["properties"]["n"] = {"type": "integer"}
    given, expected = {"n": "1"}, {"n": 1}
    for _ in range(20):
        given, expected = {"next": given}, {"next": expected}
    validator = InputValidator({"$ref": "#/$defs/0", "$defs": chain}, trusted=True)
    assert validator.validate(given) == expected

import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentic import strict_json
from agentic.errors import LimitError
from agentic.strict_json import JsonTypeError, JsonValueError

scalars = st.none() | st.booleans() | st.integers() | st.text()
values = st.recursive(
    scalars | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


@settings(max_examples=50)
@given(values)
def test_what_is_accepted_reads_back_unchanged(value):
    assert repr(strict_json.parse(strict_json.encode(value).encode().decode())) == repr(value)
    assert repr(strict_json.copy(value)) == repr(value)


@pytest.mark.parametrize(
    ("value", "error"),
    [
        *((value, JsonTypeError) for value in ({1}, (1,), b"", Decimal(1), {1: 2}, object())),
        *((value, JsonValueError) for value in (float("nan"), float("-inf"), "\ud800")),
        ({"\udc00": 1}, JsonValueError),
        pytest.param(-(10**4300), JsonValueError, id="long integer"),
    ],
)
def test_what_json_would_change_is_refused_with_its_path(value, error):
    with pytest.raises(error, match=r"^items\[1\]\.sku: "):
        strict_json.encode({"items": [0, {"sku": value}]})


def test_the_longest_integer_reads_back():
    assert strict_json.parse(strict_json.encode(10**4299)) == 10**4299


def test_depth_is_limited_and_a_cycle_is_caught():
    strict_json.check(nested(100))
    cycle = []
    cycle.append(cycle)
    for value in (nested(101), cycle):
        with pytest.raises(LimitError, match="100 levels"):
            strict_json.check(value)


@pytest.mark.parametrize(
    "text",
    ["NaN", "[1e999]", '{"a": 1, "a": 2}', r'"\ud800"', "{", "", "9" * 5000, "[" * 100_000],
    ids=lambda text: text[:16],
)
def test_parse_refuses(text):
    with pytest.raises(JsonValueError):
        strict_json.parse(text)


def test_size_is_counted_in_bytes():
    strict_json.check_size("x" * (strict_json.MAX_BYTES - 2), "the output")
    with pytest.raises(LimitError, match=r"the output .* 16 MiB"):
        strict_json.check_size("é" * (strict_json.MAX_BYTES // 2), "the output")


def test_a_copy_shares_nothing():
    value = {"a": [{"b": 1}]}
    strict_json.copy(value)["a"][0]["b"] = 2
    assert value == {"a": [{"b": 1}]}


@pytest.mark.parametrize("identify", [strict_json.canonical, strict_json.digest])
def test_identity_ignores_key_order_but_not_type(identify):
    assert identify({"a": 1, "b": 2}) == identify({"b": 2, "a": 1})
    assert len({identify(value) for value in (1, 1.0, True, "1")}) == 4

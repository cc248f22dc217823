import copy
import json
import pickle
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from agentic.errors import InputError, PlanError
from agentic.inputs.validator import InputValidator
from agentic.strict_json import canonical
from tests.support import single

INTEGER, STRING, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def closed(**properties):
    required = [name for name, schema in properties.items() if "default" not in schema]
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def refused(schema, value, **options):
    with pytest.raises(InputError) as caught:
        InputValidator(schema).validate(value, **options)
    return {problem.path: problem.message for problem in caught.value.problems}


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("integer", "42", 42),
        ("integer", "-7", -7),
        ("integer", 3.0, 3),
        ("integer", "9007199254740993", 9007199254740993),
        ("number", "1.5", 1.5),
        ("number", "1e3", 1000.0),
        ("number", 3.0, 3.0),
        ("boolean", "true", True),
        ("boolean", "false", False),
        (["integer", "string"], "42", "42"),
        (["integer", "null"], "42", 42),
    ],
)
def test_lossless_conversion(kind, value, expected):
    assert repr(InputValidator({"type": kind}).validate(value)) == repr(expected)


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (
            "integer",
            [3.7, True, "007", " 42", "42\n", "1_000", "+1", "3.7", "\u0664", "", "9" * 5000],
        ),
        ("number", ["nan", "inf", "1e999", "1e-999", "0.12345678901234567890", "9007199254740993"]),
        ("boolean", [1, 0, "1", "yes", "no"]),
        ("string", [42, True, None]),
    ],
)
def test_lossy_conversion_is_refused(kind, values):
    for value in values:
        assert kind in refused({"type": kind}, value)[""]


def test_a_value_that_fits_a_branch_is_left_alone():
    lists = [{"type": "array", "items": item} for item in (INTEGER, STRING)]
    value = ["1"]
    assert InputValidator({"anyOf": lists}).validate(value) is value
    assert InputValidator({"anyOf": [INTEGER, STRING]}).validate("1") == "1"
    assert repr(InputValidator({"anyOf": [INTEGER, NULL]}).validate(3.0)) == "3"
    assert refused({"anyOf": [{**INTEGER, "minimum": 0}, NULL]}, "-1") == {"": "must be at least 0"}


def test_defaults_are_nested_copies_and_untouched_parts_are_shared():
    line = {"allOf": [closed(count={**INTEGER, "default": 1}, tags={"default": []})]}
    lines = {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/line"}, NULL]}}
    validator = InputValidator({**closed(lines=lines, big={}), "$defs": {"line": line}})
    value = {"lines": [{}, None, {"count": 2, "tags": []}], "big": [1, 2]}
    before = copy.deepcopy(value)
    result = validator.validate(value)
    assert result["lines"][0] == {"count": 1, "tags": []}
    assert value == before
    assert result["big"] is value["big"] and result["lines"][2] is value["lines"][2]
    result["lines"][0]["tags"].append("x")
    assert validator.validate(value)["lines"][0]["tags"] == []


def test_unfit_and_endless_defaults_are_not_filled_in():
    assert InputValidator(closed(a={**STRING, "default": None})).validate({}) == {}
    endless = closed(child={"$ref": "#", "default": {}})
    assert InputValidator(endless).validate({}) == {"child": {}}


def test_every_problem_has_its_own_path_and_none_echoes_the_value():
    item = closed(sku={**STRING, "pattern": "^A"}, kind={"enum": ["a", "b"]})
    schema = closed(
        items={"items": {"anyOf": [item, NULL]}}, mail={"format": "email"}, count=INTEGER
    )
    items = [None, {"sku": "hunter2", "kind": "hunter2"}, {"kind": "a"}, "hunter2"]
    assert refused(schema, {"items": items, "mail": "hunter2", "cuont": "hunter2"}) == {
        "items[1].sku": "must match the pattern ^A",
        "items[1].kind": 'must be one of "a", "b"',
        "items[2].sku": "is required; add a string",
        "items[3]": "must be an object or null, not a string",
        "mail": "must be an email address",
        "count": "is required; add an integer, or correct the field with a similar name",
        "cuont": "is not a known field; did you mean 'count'?",
    }


@pytest.mark.parametrize(
    ("schema", "value", "path", "words"),
    [
        ({"properties": {"a": False}}, {"a": 1}, "a", "not allowed"),
        (False, 1, "", "not allowed"),
        ({"prefixItems": [INTEGER], "items": False}, [1, 2], "", "at most 1"),
        ({"propertyNames": {"maxLength": 1}}, {"ab": 1}, "ab", "the name must"),
        ({"dependentRequired": {"a": ["b"]}}, {"a": 1}, "b", "when 'a'"),
        ({"unevaluatedProperties": False}, {"a": 1}, "a", "not a known field"),
        ({"oneOf": [INTEGER, {"minimum": 0}]}, 1, "", "exactly one"),
        ({"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {}, "", "(b: is required"),
        ({"multipleOf": 0.01}, 0.015, "", "multiple of 0.01"),
        ({"$schema": DRAFT_7, "items": [INTEGER]}, ["x"], "[0]", "an integer"),
        ({"$schema": DRAFT_7, "dependencies": {"a": ["b"]}}, {"a": 1}, "b", "when 'a'"),
    ],
)
def test_messages(schema, value, path, words):
    assert words in refused(schema, value)[path]


def test_money_is_a_multiple_of_a_cent():
    assert InputValidator({"multipleOf": 0.01}).validate(19.99) == 19.99


def test_everything_that_is_not_json_is_listed():
    found = refused({}, {"a": [float("nan")], "b": (1,), "c": {1: 2}})
    assert set(found) == {"a[0]", "b", "c"}
    cycle = []
    cycle += [cycle, cycle]
    assert "holds itself" in next(iter(refused({}, cycle).values()))


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date-time", "2030-01-31T09:30:00Z", "2030-01-31T09:30:00"),
        ("iso-date-time", "2030-01-31T09:30:00", "2030-02-31T09:30:00"),
        ("date", "2030-01-31", "20300131"),
        ("time", "09:30:00+01:00", "25:00:00Z"),
        ("iso-time", "09:30:00", "9.30"),
        ("duration", "P1DT1.5S", "P1DT"),
        ("email", "finance@example.com", "a@b@c"),
        ("hostname", "example.com", "-a.com"),
        ("ipv4", "192.0.2.1", "192.0.2.256"),
        ("ipv6", "2001:db8::1", "1::2::3"),
        ("uri", "https://example.com/a?b", "example.com/a"),
        ("uri-reference", "../a", "a b"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123e4567"),
        ("regex", "a+", "a{99999999999999999999}"),
        ("json-pointer", "/a/0", "a"),
    ],
)
def test_formats(name, good, bad):
    validator = InputValidator({"format": name})
    assert validator.problems(good) == validator.problems(5) == []
    assert len(validator.problems(bad)) == 1


@pytest.mark.parametrize(
    ("schema", "place", "words"),
    [
        (closed(a={"type": "int"}), "properties.a.type", "did you mean 'integer'"),
        ({"requird": ["a"]}, "requird", "did you mean 'required'"),
        ({"items": {"minimun": 1}}, "items.minimun", "did you mean 'minimum'"),
        ({"min_length": 1}, "min_length", "did you mean 'minLength'"),
        ({"tpye": "string"}, "tpye", "did you mean 'type'"),
        (closed(a={"required": True}), "properties.a.required", "list the names"),
        ({"$ref": "#/$defs/gone"}, "$ref", "leads to no schema"),
        ({"$ref": "other.json"}, "$ref", "never fetched"),
        ({"$ref": "#"}, "", "loop"),
        ({"$defs": {"a": {"anyOf": [{"$ref": "#/$defs/a"}]}}}, "$defs.a", "loop"),
        ({"pattern": "("}, "pattern", "no regular expression"),
        ({"patternProperties": {"(": {}}}, "patternProperties", "no regular expression"),
        ({"$schema": "mine"}, "$schema", "no draft"),
        ({"dependencies": {"a": ["b"]}}, "dependencies", "no effect"),
        ({"format": "datetime"}, "format", "did you mean 'date-time'"),
        ({"x-a": {"type": 5}, "$ref": "#/x-a"}, "x-a.type", "5"),
        ({"enum": {1}}, "enum", "set"),
        (["string"], "", "object"),
    ],
)
def test_a_wrong_schema_is_refused_with_place_and_fix(schema, place, words):
    with pytest.raises(PlanError) as caught:
        InputValidator(schema)
    assert caught.value.problems[0].path.startswith(place)
    assert words in caught.value.problems[0].message


def test_a_file_is_never_read(tmp_path):
    (path := tmp_path / "schema.json").write_text("{}")
    with pytest.raises(PlanError, match="never fetched"):
        InputValidator({"$ref": path.as_uri()})


def test_extensions_and_data_that_look_like_keywords_pass():
    schema = closed(requird={"default": {"minimun": 1, "$ref": "x"}, "example": 1, "x-tpye": 2})
    assert InputValidator({**schema, "nullable": True}).validate({})["requird"]["minimun"] == 1


def test_references_by_id_and_anchor():
    inner = {"$id": "urn:inner", "$defs": {"n": {"$anchor": "n", **INTEGER, "multipleOf": 2}}}
    inner["anyOf"] = [{"$ref": "#n"}, NULL]
    assert InputValidator({"$defs": {"inner": inner}, "$ref": "urn:inner"}).validate("4") == 4


def test_skipped_values_are_neither_converted_nor_reported():
    login = closed(pin=INTEGER, port=INTEGER)
    other = closed(token=STRING)
    for union in ({"anyOf": [login, NULL]}, {"oneOf": [login, other]}):
        schema = closed(login=union, all={"items": INTEGER, "uniqueItems": True})
        value = {"login": {"pin": {"$secret": "PIN"}, "port": "1"}, "all": ["1", "1"]}
        skip = [("login", "pin"), ("all", 0), ("all", 1), ("absent",)]
        result = InputValidator(schema).validate(value, skip=skip)
        assert result == {"login": {"pin": {"$secret": "PIN"}, "port": 1}, "all": ["1", "1"]}
        assert result["all"] is value["all"] and type(result["login"]) is dict
        value["login"]["port"] = "x"
        assert "port" in str(refused(schema, value, skip=skip))
    assert InputValidator(INTEGER).validate("x", skip=[()]) == "x"
    assert set(refused(closed(), {"a": 1}, skip=[("a",)])) == {"a"}


def test_a_condition_waits_only_for_a_skipped_value_that_it_reads():
    schema = {"if": {"properties": {"mode": {"const": "a"}}}, "then": {"required": ["x"]}}
    assert InputValidator(schema).validate({"mode": None}, skip=[("mode",)]) == {"mode": None}
    assert set(refused(schema, {"mode": "a", "key": None}, skip=[("key",)])) == {"x"}


def test_deep_values_under_a_recursive_tagged_union():
    branches = [closed(next={"$ref": "#"}, tag={"const": tag}) for tag in "ab"]
    for keyword in ("anyOf", "oneOf"):
        validator = InputValidator({"$schema": DRAFT_7, keyword: [*branches, INTEGER]})
        good, bad = "1", "x"
        for _ in range(105):
            good, bad = {"next": good, "tag": "b"}, {"next": bad, "tag": "b"}
        assert json.dumps(validator.validate(good)) == json.dumps(good).replace('"1"', "1")
        assert [problem.path.count("next") for problem in validator.problems(bad)] == [105]


names = st.sampled_from("ab")
scalars = st.sampled_from([None, True, False, 0, 1, 2, 1.0, 1.5, "a", "b", "1", "1.5", "true"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner), max_leaves=4
)
kinds = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])
simple = {"type": kinds | st.lists(kinds, min_size=1, max_size=2, unique=True), "default": scalars}
schemas = st.recursive(
    st.booleans()
    | st.fixed_dictionaries({}, optional=simple)
    | st.sampled_from([{"enum": ["a", 1]}, {"const": "a"}, {"minimum": 1}, {"maxLength": 1}]),
    lambda inner: st.one_of(
        st.fixed_dictionaries(
            {"properties": st.dictionaries(names, inner)},
            optional={"required": st.lists(names, unique=True), "additionalProperties": inner},
        ),
        st.fixed_dictionaries({"items": inner}, optional=simple),
        st.dictionaries(
            st.sampled_from(["anyOf", "oneOf", "allOf"]), st.lists(inner, min_size=1, max_size=3)
        ),
    ),
    max_leaves=5,
)


@settings(max_examples=200)
@given(schemas, st.lists(values, min_size=3, max_size=5))
def test_verdicts_agree_with_plain_jsonschema(schema, samples):
    ours, theirs = InputValidator(schema, trusted=True), Draft202012Validator(schema)
    for value in samples:
        before = canonical(value)
        assert (ours.problems(value) == []) == theirs.is_valid(value)
        try:
            assert theirs.is_valid(ours.validate(value))
        except InputError:
            assert not theirs.is_valid(value) or "default" in json.dumps(schema)
        assert canonical(value) == before


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers())
def test_numbers_survive_being_written_as_text(number, integer):
    assert InputValidator({"type": "number"}, trusted=True).validate(repr(number)) == number
    assert InputValidator(INTEGER, trusted=True).validate(str(integer)) == integer


def test_a_dynamic_reference_follows_the_way_that_led_to_it():
    item = {"$dynamicAnchor": "item"}
    generic = {"$id": "urn:list", "items": {"$dynamicRef": "#item"}, "$defs": {"item": item}}
    numbers = {"$id": "urn:numbers", "$ref": "urn:list", "$defs": {"item": {**item, **INTEGER}}}
    schema = {"$ref": "urn:numbers", "$defs": {"list": generic, "numbers": numbers}}
    assert InputValidator(schema).validate([1]) == [1]
    assert not Draft202012Validator(schema).is_valid(["a"])
    assert set(refused(schema, ["a"])) == {"[0]"}


@pytest.mark.parametrize("dialect", [DRAFT_7, "https://json-schema.org/draft/2020-12/schema"])
def test_a_reference_to_a_metaschema(dialect):
    schema = {"$schema": dialect, **closed(rule={"$ref": dialect})}
    assert InputValidator(schema).validate({"rule": {"items": STRING}}) == {
        "rule": {"items": STRING}
    }
    assert set(refused(schema, {"rule": {"type": "text"}})) == {"rule.type"}
    assert InputValidator(schema).validate({"rule": {"type": 1}}, skip=[("rule", "type")])


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        ("^[A-Z]{3}$", "EUR", "EUR\n"),
        (r"^\d+$", "42", "\u0664\u0662"),
        (r"^[\w-]+$", "a-b", "é"),
        (r"^a\sb$", "a\ufeffb", "a\x1cb"),
        (r"^[^\s]$", "a", "\xa0"),
        ("^a.b$", "a b", "a\rb"),
        (r"^[$.]\$$", ".$", "a$"),
        (r"^(?<x>a)\k<x>\cJ\u{1F600}$", "aa\n\U0001f600", "aa"),
        ("(?i)^eur$", "EUR", "EUR\n"),
    ],
)
def test_a_pattern_means_what_json_schema_says(pattern, good, bad):
    assert InputValidator({"pattern": pattern}).validate(good) == good
    assert refused({"pattern": pattern}, bad) == {"": f"must match the pattern {pattern}"}
    for rest in ("additionalProperties", "unevaluatedProperties"):
        names = {"patternProperties": {pattern: INTEGER, "^other$": True}, rest: False}
        assert InputValidator(names).validate({good: "1"}) == {good: 1}
        assert InputValidator(names).problems({bad: 1})


def test_jsonschema_judges_each_value_of_a_plain_task_once():
    def double(x: int) -> int:
        return 2 * x

    judged, plan = [], single(double, x=21)
    plan.check()

    def watch(frame, event, argument):
        is_keyword = frame.f_code is Draft202012Validator.VALIDATORS["type"].__code__
        if event == "call" and is_keyword:
            judged.append(frame.f_locals["instance"])

    sys.setprofile(watch)
    try:
        definition = plan.steps["t"].work
        hints = definition.function.hints
        hints.dump_output(
            double(**hints.load_parameters(definition.input_validator.validate({"x": 21})))
        )
    finally:
        sys.setprofile(None)
    assert judged == [{"x": 21}, 21, 42]


def test_a_used_validator_can_be_pickled():
    validator = InputValidator(closed(n=INTEGER))
    validator.validate({"n": "1"})
    assert pickle.loads(pickle.dumps(validator)).validate({"n": "2"}) == {"n": 2}


COUNT = {"type": "integer"}


@pytest.mark.parametrize(
    ("schema", "given", "converted"),
    [
        ({"if": True, "then": COUNT}, "1", 1),
        ({"if": False, "else": COUNT}, "1", 1),
        ({"dependentSchemas": {"n": {"properties": {"n": COUNT}}}}, {"n": "1"}, {"n": 1}),
        ({"prefixItems": [COUNT]}, ["1", "2"], [1, "2"]),
        ({"additionalProperties": COUNT}, {"n": "1"}, {"n": 1}),
    ],
)
def test_a_value_is_converted_when_only_one_keyword_asks_for_it(schema, given, converted):
    assert InputValidator(schema).validate(given) == converted

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic import InputError
from agentic.formats import Document, parse_json, parse_yaml, read_document

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=8,
)
BOMB = "a0: &a0 [x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    "text", ["no", "on", "Y", "2021-10-30", "10:30", "0012", "-012", "01.5", "1_000", "=", "١٢"]
)
def test_what_only_looks_like_another_type_stays_text(text):
    assert parse_yaml(f"{text}: {text}") == {text: text}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a: |\n \n  x\n", "\nx\n"),
        ("a: >\n      \n  x\n  y\n", "\nx y\n"),
        ("a: |\n    \n", ""),
        ("a: |-\t# note\n  x\ty\n  \tz\n", "x\ty\n\tz"),
        ("a:\t1", 1),
        ("a\t: \t'x'\t# note", "x"),
        ("a: x\ty\t# note\n\t\n\t# more\n", "x\ty"),
        ("a:\t\n  -\t1\t\n  - &b\t[2,\t3]\t\n  - *b\t", [1, [2, 3], [2, 3]]),
        ("---\t\na: x\t\n  y", "x y"),
    ],
)
def test_tabs_between_tokens_and_blank_lines_in_blocks(text, value):
    assert parse_yaml(text) == parse_yaml(text.replace("\n", "\r\n")) == {"a": value}


def test_yaml_types_and_aliases():
    value = parse_yaml("a: &a [0, -3, 0.5, 1e3, 0x1F, true, ~, '7']\nb: *a\n200: |\n  1\n---\n")
    items = [0, -3, 0.5, 1000.0, 31, True, None, "7"]
    assert json.dumps(value) == json.dumps({"a": items, "b": items, "200": "1\n"})
    assert value["a"] is not value["b"]


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (parse_yaml, "# old\n%YAML 1.1\n---\na: no", "line 2: %YAML 1.1"),
        (parse_yaml, "%YAML 1.3\n---\na: no", "line 1: %YAML 1.3"),
        (parse_yaml, "a: 1\nb: !!python/name:os.getcwd ''", "line 2: the tag"),
        (parse_yaml, "a: 1\na: 2", "line 2: the key 'a' appears twice"),
        (parse_yaml, "a:\n  - .nan", "line 2: JSON cannot hold"),
        (parse_yaml, "a: 12e3456", "line 1: JSON cannot hold '12e3456'; if it is text"),
        (parse_yaml, "a: &a [*a]", "line 1: .a names no finished"),
        (parse_yaml, "a: &a {}\nb: {<<: *a}", "line 2: YAML 1.2 has no <<"),
        (parse_yaml, "a: {{ b }}", "line 1: a key must be text"),
        (parse_yaml, "a: 1\n---\nb: 2", "line 2: a second document"),
        (parse_yaml, "a:\n\tb: 2", "line 2: .* indent with spaces"),
        (parse_yaml, "a:\n  b: 1\n\t\tc: 2", "line 3: .* indent with spaces"),
        (parse_yaml, "a:\n \t- 1", "line 2: .* indent with spaces"),
        (parse_yaml, "-\ta: 1", "line 1: .* indent with spaces"),
        (parse_yaml, "a: 1\nb: \x07", "line 2: holds the control character U.0007"),
        (parse_yaml, 'a: "\\UFFFFFFFF"', "escape"),
        (parse_yaml, "[" * 500, "100 levels"),
        (parse_yaml, "a:\xa01\nb: 2", "line 1: a no-break space"),
        (parse_yaml, "a:\n\xa0\xa0b: 2", "line 2: a no-break space"),
        (parse_yaml, "a:\n  - b:\xa02", "line 2: a no-break space"),
        (parse_yaml, "```yaml\na: 1\n```", "line 1: this is a Markdown fence"),
        (parse_json, "```json\n{}\n```", "line 1: this is a Markdown fence"),
        (parse_yaml, BOMB, "aliases repeat"),
        (parse_json, '{"a": 1,\n"b": [1,]}', "line 2: Expecting value|line 2: Illegal trailing"),
        (parse_json, '{"a": {"b": 1},\n"b": 1,\n"a": 2}', "line 3: the key 'a' appears twice"),
        (parse_json, '{"a": [1,\nNaN]}', r"line 2: a\[1\]: JSON has no nan"),
        (parse_json, " \n", "is empty"),
        (parse_json, "[" * 100_000, "100 levels"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusals_name_the_source_and_line(parse, text, message):
    with pytest.raises(InputError, match=message) as caught:
        parse(text, "the-file")
    assert str(caught.value).startswith("the-file")


@given(VALUES)
def test_json_reads_the_same_as_either(value):
    text = json.dumps(value, indent=1)
    assert json.dumps(parse_yaml(text), indent=1) == json.dumps(parse_json(text), indent=1) == text


@given(st.text(alphabet="ab01 \n\t:-[]{},&*!|>'\"#%?\\", max_size=20))
def test_any_text_gives_a_value_or_our_error(text):
    for parse in (parse_json, parse_yaml):
        try:
            json.dumps(parse(text), allow_nan=False)
        except InputError as error:
            assert str(error).startswith("the ")


@pytest.mark.parametrize("is_yaml", [False, True])
def test_lines(is_yaml):
    document = Document('{"a": [1,\n {"b": {},\n  "c": []}],\n"d": "]"}', "x", is_yaml=is_yaml)
    paths = [("a", 0), ("a", 1), ("a", 1, "c"), ("a", 1, "c", "absent"), ("d",)]
    assert [document.line_of(path) for path in paths] == [1, 2, 3, 3, 4]


def test_files(tmp_path):
    path = tmp_path / "in.YML"
    with pytest.raises(InputError, match="cannot read"):
        read_document(path)
    path.write_bytes("\ufeffcity: |\r\n  Zürich\r\n".encode())
    assert read_document(path) == {"city": "Zürich\n"}
    path.write_text("city: Zürich", encoding="utf-16")
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_document(path)
    path.write_text("#" * (2**24 + 1))
    with pytest.raises(InputError, match="16 MiB"):
        read_document(path)

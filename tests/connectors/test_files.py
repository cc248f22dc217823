import csv
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from agentic import InputError, LimitError, Plan
from agentic.connectors import FileError, files
from agentic.connectors.file_formats import dump_yaml

ROWS = [{"id": "007", "name": "Zoë, B"}, {"id": "8", "name": "no"}]
CLEAN = 'id,name\n007,"Zoë, B"\n8,no\n'


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return files(tmp_path).read(name, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",,\n"),
        "id;name\n007;Zoë, B\n;\n8;no",
        "id\tname\n007\tZoë, B\n8\tno\n",
        "sep=|\nid|name\n007|Zoë, B\n8|no\n",
        "Customers\n\n" + CLEAN,
        CLEAN.replace("id,name", " id ,name\u00a0"),
        'id, name\n007, "Zoë, B"\n8, no\n',
    ],
)
def test_csv_as_people_save_it(read, text):
    assert read(text) == ROWS


def test_only_tabs_divide_a_tsv_file(read):
    one_column = "last, first\nDoe, K\n"
    assert read(one_column, "a.tsv", delimiter="\t") == [{"last, first": "Doe, K"}]
    assert read("name\nDoe\nRoe\nPoe, E\n", "a.tsv")[-1] == {"name": "Poe, E"}
    for text in (one_column, CLEAN, '"a";"b"\n"1";"2"\n', "Title\n\na|b\n1|2\n"):
        with pytest.raises(InputError, match=r"no tab divides this TSV file.*pass delimiter="):
            read(text, "a.tsv")
    assert read("a,b\tc\n1,2\t3\n", "a.tsv") == [{"a,b": "1,2", "c": "3"}]
    assert read("sep=;\na;b\n1;2\n", "a.tsv") == read("a;b\n1;2\n", "a.tsv", delimiter=";")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3\n", "line 3: has 1 cells"),
        ('a,b\n"1\n1",2\n3,4,5\n', "line 4: has 3 cells"),
        ("a,b,c\n1,2,3\n1,x,y,\n", "line 3: has 4 cells"),
        ("a,b, a\n1,2,3\n", "line 1: columns 1 and 3 are both called 'a'"),
        ('a,b\n1,"x\n2,y\n', "line 2: .*close each quoted value"),
        ("name\nSmith, J\nDoe, K\n", "line 1: .*header=2"),
        ("Exported,today\n\n" + CLEAN, "line 1: this or line 3 is the header"),
        ("1,x\n2,y\n", "line 1: looks like data"),
        ("a,,b\n0,1,2\n", "column 2 has values but no name.*header=1"),
        ("colour,\napple,red\npear,green\n", "column 2 has values but no name.*header=1"),
        ("Customers,\n,\n" + CLEAN, "line 1: .*header=LINE"),
        ("colour\napple,red\npear,green\n", "line 1: .*header=2"),
        ("name\nAnn\n\nSmith, J\nDoe, K\n", "line 2: .*header=4"),
        ("name\n\nSmith, J\n\nDoe, K\n", "line 1: .*header=3"),
        ('a,b\n"Blue" (live),1\n', "line 2: .*quoted=False"),
        ("a;b,c\n1;2,5\n", "pass delimiter="),
        (CLEAN + CLEAN, "line 4: repeats the header"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4: .*totals"),
        ("a,b\nkg,m\n1,2\n3,4\n", "line 2: .*units"),
        ("", "empty"),
        (CLEAN.encode("cp1252"), "line 2: .*encoding="),
        ("a,b\n".encode("utf-16-le"), "encoding="),
    ],
)
def test_doubtful_csv_names_the_line_and_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("head", [",colour", '"","colour"', "Fruit\n\n,colour"])
def test_the_unnamed_index_of_pandas_and_r(read, head):
    rows = [{"column_1": "apple", "colour": "red"}, {"column_1": "pear", "colour": "green"}]
    assert read(f"{head}\napple,red\npear,green\n") == rows
    assert read(",0\n0,x\n") == [{"column_1": "0", "0": "x"}]


@given(st.lists(st.lists(st.sampled_from(["", "a", "b", "c", "1"]), min_size=2, max_size=3)))
def test_no_row_is_dropped_without_a_message(table):
    text = "".join(",".join(row) + "\n" for row in table)
    with tempfile.TemporaryDirectory() as root, suppress(InputError):
        Path(root, "a.csv").write_text(text)
        assert len(files(root).read("a.csv")) == max(0, sum(map(any, table)) - 1)


def test_a_long_cell_is_read_and_the_limit_of_the_process_stays(read):
    usual = csv.field_size_limit()
    assert read(f"a;b\n{'x' * 200_000};1\n") == [{"a": "x" * 200_000, "b": "1"}]
    assert csv.field_size_limit() == usual


def test_quotes_in_tsv(read):
    def titles(*lines, **options):
        text = "".join(f"{line}\t1\n" for line in lines)
        return [row["title"] for row in read(f"title\tn\n{text}", "a.tsv", **options)]

    assert titles('"Blue" (live)', '"Low"', '"open') == ['"Blue" (live)', '"Low"', '"open']
    assert titles('"""Blue"" (live)"', '"two\nlines"') == ['"Blue" (live)', "two\nlines"]
    with pytest.raises(InputError, match=r"line 2: .*quoted=True.*quoted=False"):
        titles('"Blue', '12"')
    assert titles('"Blue', '12"', quoted=False) == ['"Blue', '12"']
    assert titles('"Blue', '12"', quoted=True) == ["Blue\t1\n12"]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize("rows", [[], [{"a": ""}, {"a": "x,y"}], [{"a": "", "b": " "}] * 3])
def test_empty_tables_and_rows_read_back(name, rows):
    assert round_trip(name, rows) == rows
    with pytest.raises(InputError, match="needs a column"):
        round_trip(name, [{}])


def test_options_settle_the_doubts(read):
    assert read(CLEAN + "Total,2\n", skip=[-1]) == ROWS
    assert read(CLEAN + CLEAN, skip=[4]) == ROWS * 2
    assert len(read(CLEAN + CLEAN, skip=[])) == 5
    assert read(CLEAN + "Total,2\n", skip=[]) == [*ROWS, {"id": "Total", "name": "2"}]
    assert read(CLEAN.replace("id", "ID"), columns={"id": "text"}) == ROWS
    assert read("Exported,today\n" + CLEAN, header=2) == ROWS
    assert read("Exported,today\n" + CLEAN, columns={"id": "text", "name": "text"}) == ROWS
    assert read(CLEAN.partition("\n")[2], header=["id", "name"]) == ROWS
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == ROWS
    assert read("name\nSmith, J\n", delimiter=";") == [{"name": "Smith, J"}]


@pytest.mark.parametrize(
    ("kind", "text", "options", "value"),
    [
        ("integer", " -42 ", {}, -42),
        ("integer", "1,234,567", {}, 1234567),
        ("integer", "", {}, None),
        ("number", "1.234,5", {}, 1234.5),
        ("number", "0.125", {}, 0.125),
        ("number", "1.990E+01", {}, 19.9),
        ("number", "1.234", {"decimal": ","}, 1234),
        ("number", "1.234", {"decimal": "."}, 1.234),
        ("decimal", "19,90", {}, "19.90"),
        ("boolean", "FALSE", {}, False),
        ("date", "01/02/2024", {"date_format": "%d/%m/%Y"}, "2024-02-01"),
    ],
)
def test_typed_columns(read, kind, text, options, value):
    assert read(f"k|v\nx|{text}\n", columns={"v": kind}, **options) == [{"k": "x", "v": value}]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("integer", "007"),
        ("integer", "3.7"),
        ("integer", "1.23457E+15"),
        ("number", "1.234"),
        ("number", "1,234"),
        ("number", "NaN"),
        ("number", "1e999"),
        ("number", "9007199254740993"),
        ("date", "01/02/2024"),
    ],
)
def test_a_lossy_or_ambiguous_cell_is_refused(read, kind, text):
    with pytest.raises(InputError, match=r"line 2: .* in column 'v'"):
        read(f"k|v\nx|{text}\n", columns={"v": kind})


def test_json_lines(read):
    assert read('\ufeff{"a":"x\u2028y"}\r\n\r\n2', "a.jsonl") == [{"a": "x\u2028y"}, 2]
    with pytest.raises(InputError, match=r"line 3: .*twice"):
        read('1\n\n{"a":1,"a":2}\n', "a.jsonl")


def round_trip(name, value):
    with tempfile.TemporaryDirectory() as root:
        disk = files(root)
        return disk.read(disk.write(name, value))


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text()
VALUES = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=6)


@settings(max_examples=60)
@given(st.sampled_from(["a.json", "a.jsonl", "a.yaml"]), st.lists(VALUES, max_size=3))
def test_what_is_written_reads_back(name, value):
    assert round_trip(name, value) == value


@given(VALUES | st.sampled_from([1e-05, 1e16, -2e-300, 5e-324]))
def test_written_yaml_means_the_same_in_version_1_1(value):
    assert repr(yaml.safe_load(dump_yaml([value]))) == repr([value])


CELL = st.text('a1 ,;|\t"\n\ré', max_size=5)


@given(st.sampled_from(["a.csv", "a.tsv"]), st.lists(st.tuples(CELL, CELL), max_size=4))
def test_written_csv_reads_back(name, pairs):
    rows = [{"a": a, "b": b, "c": "x"} for a, b in [("", ""), *pairs]]
    assert round_trip(name, rows) == rows


def test_written_csv_runs_no_formula(tmp_path):
    values = ["=1+1", "+a", "-a", "@a", "\t=a", "a;=b", "-5", -5, "a-b"]
    files(tmp_path).write("a.csv", [{"=h": value} for value in values])
    with (tmp_path / "a.csv").open(newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=h", "'=1+1", "'+a", "'-a", "'@a", "\t'=a", "a;'=b", "-5", "-5", "a-b"]


def test_a_root_confines_reads_and_writes(tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside.json"
    root.mkdir()
    outside.write_text("1")
    (root / "link.json").symlink_to(outside)
    disk = files(root, overwrite=True)
    for path in ("../outside.json", str(outside), "link.json", "../root2/a.json"):
        with pytest.raises(FileError, match="outside the root"):
            disk.read(path)
        with pytest.raises(FileError, match="outside the root"):
            disk.write(path, 2)
    assert outside.read_text() == "1"


def test_a_write_loses_nothing(tmp_path, monkeypatch):
    disk = files(tmp_path / "out")
    assert disk.write("a.json", 1) == disk.write("a.json", 1)
    with pytest.raises(FileError, match="overwrite=True"):
        disk.write("a.json", 2)

    def full(_):
        raise OSError(28, "No space left on device")

    replacing = files(tmp_path / "out", overwrite=True)
    with monkeypatch.context() as patch, pytest.raises(FileError, match="No space"):
        patch.setattr(os, "fsync", full)
        replacing.write("a.json", 2)
    assert disk.read("a.json") == 1
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a.json"]
    assert disk.read(replacing.write("a.json", 2)) == 2


def test_a_large_file_is_refused(tmp_path):
    (tmp_path / "a.json").write_text("[1, 2, 3]")
    with pytest.raises(LimitError, match="max_bytes=5"):
        files(tmp_path, max_bytes=5).read("a.json")


def test_in_a_plan(tmp_path):
    (tmp_path / "a.csv").write_text("sku;qty\nA;2\n")
    disk, plan = files(tmp_path), Plan("convert")
    rows = plan.add("rows", disk.read, path=tmp_path / "a.csv", columns={"qty": "integer"})
    plan.add("saved", disk.write, path=tmp_path / "a.jsonl", data=rows.output)
    plan.run()
    assert (tmp_path / "a.jsonl").read_text() == '{"sku":"A","qty":2}\n'


@pytest.mark.parametrize("content", [CLEAN.encode("cp1252"), b"a\0"])
def test_an_encoding_error_says_utf_8(read, content):
    with pytest.raises(InputError, match=r"not UTF-8[ ;]"):
        read(content)


def test_the_default_root_is_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "private.json").write_text("1")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    with pytest.raises(Exception, match="outside the root"):
        files().read("../private.json")
    assert files("/").read(tmp_path / "private.json") == 1

"""What comes back, and what is refused."""

import gc
import json
import pickle
import sys
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pydantic
import pytest
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Json, ValidationError

from agentic import (
    File,
    HumanInterventionPortal,
    InputError,
    Plan,
    PlanError,
    RunFailed,
    Runs,
    ask,
    each,
    secret,
    task,
    wait_for,
)
from agentic.stores import MemoryStore
from tests.files.work import DATA, SHA, digest, make, total
from tests.support import echo, failure_of, single


def giving(hint, value):
    def give():
        return value

    give.__annotations__ = {"return": hint}
    return give


def passed(hint, value):
    got = []

    def take(given):
        got.append(given)

    take.__annotations__ = {"given": hint}
    plan = Plan("pass")
    plan.add("take", take, given=plan.add("give", giving(hint, value)).output)
    plan.run(store=MemoryStore())
    return got[0]


def test_a_file_is_a_copy_made_at_once(tmp_path):
    (path := tmp_path / "Rows.CSV").write_bytes(DATA)
    file = File.of(path)
    path.write_bytes(b"other")
    back = passed(File, file)
    assert (back, back.name, back.media_type) == (file, "Rows.CSV", "text/csv")
    assert (back.size, back.read()) == (len(DATA), DATA)
    with back.open() as stream:
        stream.seek(2**20 - 2)
        assert stream.read(5) == DATA[2**20 - 2 : 2**20 + 3]
    assert passed(File, File.of(b"")).read() == b""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("some text",), "cannot copy.*encode"),
        ((3,), "bytes or a path"),
        ((b"", "a\r\nb"), "control character"),
        ((b"", "a", "text/html\r\nx: y"), "no media type"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        File.of(*arguments)


FRAMES = {
    "kinds": pd.DataFrame(
        {
            "n": [1, 2],
            "x": [0.5, np.nan],
            "text": pd.Series(["é", None], dtype=object),
            "big": pd.Series([2**60 + 1, None], dtype=object),
            "nullable": pd.array([1, None], dtype="Int64"),
            "kind": pd.Categorical(["a", "b"]),
            "at": pd.to_datetime(["2027-01-01", None]).tz_localize("Europe/Paris").as_unit("s"),
            "day": [date(2027, 1, 1), None],
            "price": [Decimal("1.10"), Decimal("2.00")],
        }
    ),
    "numbers as labels": pd.DataFrame([[1, 2], [3, 4]], index=pd.Index(["a", "b"], name="k")),
    "levels": pd.DataFrame({"a": [1, 1], "b": ["x", "y"], "v": [1.0, 2.0]}).set_index(["a", "b"]),
    "no rows": pd.DataFrame({"a": pd.Series([], dtype=int)}),
    "nothing": pd.DataFrame(),
}


@pytest.mark.parametrize("name", FRAMES)
def test_a_pandas_frame_comes_back_equal_and_writable(name):
    given, back = FRAMES[name], passed(pd.DataFrame, FRAMES[name])

    def cells(frame):
        return frame.astype(object).where(frame.notna(), None).to_dict("split")

    assert (cells(back), back.index.names) == (cells(given), given.index.names)
    if back.size:
        back.iloc[0, 0] = 7


def test_polars_arrow_and_numpy_come_back_equal():
    polars = pl.DataFrame({"x": [1.0, float("nan"), None], "l": [[1], [], None]})
    assert passed(pl.DataFrame, polars).equals(polars)
    arrow = pa.table({"at": pa.array([1, None], pa.timestamp("s")), "l": [[float("nan")], []]})
    assert repr(passed(pa.Table, arrow).to_pylist()) == repr(arrow.to_pylist())
    for array in (np.arange(6, dtype=">f4").reshape(2, 3).T, np.array(["é"]), np.array(3)):
        back = passed(np.ndarray, array)
        assert (back.dtype, back.tolist(), back.flags.writeable) == (
            array.dtype,
            array.tolist(),
            True,
        )


@dataclass
class Bundle:
    table: pd.DataFrame
    weights: NDArray[np.float64] | None


class Report(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    file: File
    tables: dict[str, pd.DataFrame]


def test_they_may_be_inside_other_hints():
    table = FRAMES["levels"]
    [bundle] = passed(list[Bundle], [Bundle(table, np.ones(2))])
    assert bundle.table.equals(table) and bundle.weights.tolist() == [1, 1]
    assert passed(pd.DataFrame | None, None) is None
    assert passed(dict[str, Any], {"f": File.of(b"abc")})["f"]["size"] == 3


@pytest.mark.skipif(pydantic.VERSION.startswith("2.12."), reason="it needs pydantic 2.13")
def test_a_table_may_be_a_field_of_a_model():
    table = FRAMES["levels"]
    report = passed(Report, Report(file=File.of(b"a"), tables={"t": table}))
    assert report.file.read() == b"a" and report.tables["t"].equals(table)


class Subclass(pd.DataFrame):
    pass


RANKS = pd.Categorical([1], categories=[3, 2, 1], ordered=True)


def with_attrs(**attrs):
    frame = pd.DataFrame({"c": pd.Categorical(["hi", "lo"], ["lo", "hi"], ordered=True)})
    frame.attrs = attrs
    return frame


def test_attrs_that_an_older_pyarrow_drops_are_refused(monkeypatch):
    def write_without_attrs(table, file):
        (frame := table.to_pandas()).attrs.clear()
        write(pa.Table.from_pandas(frame), file)

    write = pq.write_table
    monkeypatch.setattr(pq, "write_table", write_without_attrs)
    with pytest.raises(RunFailed, match="its attrs"):
        passed(pd.DataFrame, with_attrs(unit="m"))


def test_plain_attrs_the_order_of_text_and_a_wide_array_come_back():
    back = passed(pd.DataFrame, with_attrs(unit="m"))
    assert (back.attrs, back["c"].max()) == ({"unit": "m"}, "hi")
    wide = np.zeros(1, [(f"column_{number}", "f8") for number in range(700)])
    assert passed(np.ndarray, wide).dtype == wide.dtype


@pytest.mark.parametrize(
    ("hint", "value", "message"),
    [
        (pd.DataFrame, pd.DataFrame({"c": [[1], [2]]}), "'c' holds list"),
        (pd.DataFrame, pd.DataFrame({"c": [{"a": 1}, {"b": 2}]}), "'c' holds dict"),
        (pd.DataFrame, pd.DataFrame({"c": [1, "a"]}), "'c' holds int and str"),
        (pd.DataFrame, pd.DataFrame({"c": pd.Series([1, 0.5], dtype=object)}), "float and int"),
        (pd.DataFrame, pd.DataFrame({"c": [1j]}), "cannot be written"),
        (pd.DataFrame, pd.DataFrame({1: [1], "a": [2]}), "rename them"),
        (pd.DataFrame, pd.DataFrame({"c": [1]}, index=pd.Index([(1, 2)], tupleize_cols=False)), ""),
        (pd.DataFrame, pd.DataFrame({"c": RANKS}), "order of its categories"),
        (pd.DataFrame, pd.DataFrame({"c": [1]}, index=RANKS), "order of its categories"),
        (pd.DataFrame, pd.DataFrame([[1]], columns=pd.Categorical(["a"])), "are categories"),
        (pd.DataFrame, with_attrs(day=date(2027, 1, 1)), "attrs are no plain JSON"),
        (pd.DataFrame, with_attrs(shape=(1, 2)), "attrs are no plain JSON"),
        (pd.DataFrame, Subclass({"c": [1]}), "Subclass would come back"),
        (pd.DataFrame, pl.DataFrame({"c": [1]}), "not a polars.DataFrame"),
        (pl.DataFrame, pl.DataFrame({"c": pl.Series([object()], dtype=pl.Object)}), "objects"),
        (np.ndarray, np.array([{}]), "pickle"),
        (np.ndarray, np.ma.array([1], mask=[True]), "MaskedArray would come back"),
        (Any, pd.DataFrame({"c": [1]}), "name that type in a hint"),
        (File, b"bytes", "File, not a bytes"),
    ],
)
def test_what_would_change_is_refused(hint, value, message):
    failure = failure_of(single(giving(hint, value)), store=MemoryStore())
    assert failure.type == "OutputError" and message in failure.message


def test_a_missing_extra_gives_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(PlanError, match=r"pip install 'pyarrow>="):
        single(giving(tuple[pd.DataFrame, int], None)).run()


def test_inputs_literals_answers_and_events_take_the_real_thing():
    plan = Plan("given")
    plan.add("file", digest, file=plan.input["file"])
    plan.add("table", total, table=plan.input["table"])
    plan.add("literal", total, table=pd.DataFrame({"n": [5]}))
    plan.add("each", digest, file=each([File.of(b"a"), File.of(b"b")]))
    plan.add("answer", digest, file=plan.add("ask", ask("Which?", File)).output)
    plan.add("event", digest, file=plan.add("wait", wait_for("scan")).output)
    plan.submit({"file": make(), "table": pd.DataFrame({"n": [1, 2]})}, run_id="r")
    [request] = plan.run(run_id="r").requests
    HumanInterventionPortal().answer(request.id, File.of(b"a"))
    Runs().send("r", "scan", File.of(b"c"))
    outputs = plan.run(run_id="r").outputs
    assert (outputs["file"], outputs["table"], outputs["literal"]) == (SHA, 3, 5)
    assert [*outputs["each"], outputs["answer"], outputs["event"]] == [
        digest(File.of(data)) for data in (b"a", b"b", b"a", b"c")
    ]
    assert Runs().verify("r").ok


def test_a_pickled_plan_has_the_bytes_of_its_literals():
    pickled = pickle.dumps(single(digest, file=make()))
    gc.collect()
    assert pickle.loads(pickled).run().outputs["t"] == SHA


@pytest.fixture
def foreign():
    """The reference to a file of another run."""
    return single(make).run().outputs["t"]


def test_no_input_literal_edit_answer_or_event_spells_out_a_reference(foreign):
    plan = Plan("asks")
    plan.add("ask", ask("Which?"))
    plan.add("t", task(echo, approval=True), value=[File.of(b"own")])
    question, approval = sorted(plan.run(run_id="r").requests, key=lambda r: r.task_id)
    portal, hidden = HumanInterventionPortal(), {"a": [foreign]}
    for attempt in (
        lambda: plan.run(hidden),
        lambda: plan.submit(hidden),
        lambda: plan.run(user_context=hidden),
        lambda: portal.answer(question.id, hidden),
        lambda: portal.approve(approval.id, {"value": hidden}),
        lambda: Runs().send("r", "event", hidden),
        lambda: single(digest, file=foreign).run(),
    ):
        with pytest.raises((InputError, PlanError), match="spells out"):
            attempt()
    # What the request shows may stay.
    edited = [*approval.parameters["value"], 1]
    portal.approve(approval.id, {"value": edited})
    assert plan.run(run_id="r").outputs["t"] == edited


def test_nor_does_data_become_a_reference_later(foreign):
    assert "spells out" in failure_of(single(giving(Any, foreign))).message
    plan = Plan("parsed")
    plan.add("t", digest, file=plan.input["text"].apply(json.loads))
    assert "spells out" in failure_of(plan, inputs={"text": json.dumps(foreign)}).message

    class Form(BaseModel):
        file: Json[File]

    def take(form: Form) -> str:
        return digest(form.file)

    plan = Plan("model")
    plan.add("t", take, form=plan.input["form"])
    with pytest.raises(Exception, match="must be a File"):
        plan.run({"form": {"file": json.dumps(foreign)}})
    with pytest.raises(ValidationError, match="must be a File"):
        Report(file=foreign, tables={})


def test_a_run_may_pass_on_its_own_references():
    plan = Plan("own")
    made = plan.add("make", make).output
    boxed = plan.add("echo", echo, value={"file": made}).output
    plan.add("t", digest, file=boxed.apply(lambda box: box["file"]))
    assert plan.run().outputs["t"] == SHA


@pytest.mark.parametrize(
    ("hint", "holding"),
    [
        (File, lambda text: File.of(b"x" * (2**20 - 3) + text.encode())),
        (File, lambda text: File.of(b"", name=text)),
        (list[File], lambda text: [File.of(text.encode("utf-16"))]),
        (np.ndarray, lambda text: np.array([text])),
        (pl.DataFrame, lambda text: pl.DataFrame({"c": [f"{text}{n}" for n in range(999)]})),
        (pd.DataFrame, lambda text: pd.DataFrame({"c": ["a", "hunter2-" * 9 + text, "z"]})),
    ],
)
def test_a_value_that_holds_a_secret_is_refused(monkeypatch, hint, holding):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2-hunter2-x")

    def leak(token, uses):
        return holding(token if uses else "harmless")

    leak.__annotations__, store = {"return": hint}, MemoryStore()
    failure = failure_of(single(leak, token=secret("TOKEN"), uses=True), store=store, run_id="r")
    assert "contains a secret" in failure.message and store.files_of("r") == []
    assert single(leak, token=secret("TOKEN"), uses=False).run(store=store).status == "completed"

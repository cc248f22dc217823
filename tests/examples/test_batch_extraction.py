from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

from agentic import HumanInterventionPortal, Runs
from agentic.stores import MemoryStore
from agentic.testing import ScriptedPerson, VirtualClock, answer, reject
from examples.batch_extraction import STANDARD_LIBRARY, plan


@pytest.fixture
def inputs(tmp_path):
    sources = {
        "good": b'# coding: latin-1\r\n"""Brew a caf\xe9. And more."""',
        "terse": b'"""Stuff"""',
        "vague": b'"""Things"""',
        "bare": b"x = 1",
        "broken": b"def (",
    }
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_bytes(source)
    return {"folder": str(tmp_path)}


def test_the_script_accounts_for_every_module_of_the_standard_library(user, store_path):
    user.env["AGENTIC_STORE"] = str(store_path)
    script, portal = user.examples / "batch_extraction.py", HumanInterventionPortal()
    assert user.python(script).stdout.startswith("draft: ")
    doubted = [request.parameters["module"]["name"] for request in portal.pending()]
    assert doubted
    for request in portal.pending():
        portal.answer(request.id, "A better summary")
    assert "report: 0 unconfirmed" in user.python(script).stdout
    [run] = Runs().list()
    summaries, failed = (run.outputs["report"][part] for part in ("summaries", "failed"))
    assert run.status == "completed"
    assert sorted([*summaries, *failed]) == sorted(
        path.stem for path in Path(STANDARD_LIBRARY).glob("*.py")
    )
    assert summaries["bisect"] == "Bisection algorithms."
    assert {summaries[name] for name in doubted} == {"A better summary"}
    assert "no docstring" in failed["antigravity"]


def test_failures_answers_and_rejections_reach_the_report_from_other_processes(inputs):
    person = ScriptedPerson({"review[terse]": answer("Keeps stuff"), "review[vague]": reject()})
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        result = plan.run(inputs, observers=[person], executor=pool)
    report = result.outputs["report"]
    assert result.status == "completed"
    assert report["summaries"] == {"good": "Brew a café", "terse": "Keeps stuff"}
    assert report["unconfirmed"] == {"vague": "Things"}
    assert {name: why.split(":")[0] for name, why in report["failed"].items()} == {
        "bare": "LookupError",
        "broken": "SyntaxError",
    }


def test_the_report_comes_even_if_no_one_answers(inputs):
    outputs = plan.run(inputs, store=MemoryStore(clock=VirtualClock()), wait=True).outputs
    assert outputs["report"] == outputs["draft"]
    assert list(outputs["report"]["unconfirmed"]) == ["terse", "vague"]

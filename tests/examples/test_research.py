import pytest

from agentic import HumanInterventionPortal
from agentic.testing import ScriptedPerson, answer, check_replay
from examples import research as example
from examples.research import research


@pytest.fixture
def library(tmp_path, monkeypatch):
    for name, imports in {"json": "re os", "re": "enum json", "os": "abc", "abc": ""}.items():
        lines = [f'"""About {name}."""', *(f"import {other}" for other in imports.split())]
        (tmp_path / f"{name}.py").write_text("\n".join(lines))
    monkeypatch.setattr(example, "LIBRARY", tmp_path)


def test_it_recurses_and_follows_feedback(library):
    person = ScriptedPerson({"ask": answer("../json"), "ask#2": answer("done")})
    assert check_replay(research, {"topic": "json"}, observers=[person]).output == [
        "json: About json.",
        "  re: About re.",
        "    enum: No source to read.",
        "    json: About json.",
        "  os: About os.",
        "    abc: About abc.",
        "../json: No source to read.",
    ]


def test_it_stops_at_its_budget_until_that_is_raised(library):
    result = research.run({"topic": "json"}, run_id="r", budget={"lookups": 4})
    [request] = result.requests
    assert (request.kind, result.spent) == ("budget", {"lookups": 4})
    HumanInterventionPortal().approve(request.id, {"lookups": 10})
    result = research.run(run_id="r")
    assert ([r.kind for r in result.requests], result.spent) == (["question"], {"lookups": 6})


def test_the_script_reads_the_real_library(user):
    script = user.examples / "research.py"
    assert "json: JSON (JavaScript Object Notation)" in user.python(script).stdout
    portal = HumanInterventionPortal(user.folder / ".agentic/agentic.db")
    portal.answer(portal.pending()[0].id, "done")
    assert "The run is completed" in user.python(script).stdout

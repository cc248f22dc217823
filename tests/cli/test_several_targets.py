"""Targets in different folders never get each other's modules."""

import sys
from pathlib import Path

import pytest

from agentic import Plan, Runs
from agentic.cli import targets
from agentic.errors import InputError

FLOW = """
from agentic import Plan
{top}
def who():
    {body}
plan = Plan("{name}")
plan.add("who", who)
"""
BOTH = ["one/flow.py", "two/flow.py"]


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def flows(top="", body="return helpers.NAME", helper="helpers.py"):
    for name in ("one", "two"):
        flow = FLOW.format(name=name, top=top, body=body)
        write({f"{name}/flow.py": flow, f"{name}/{helper}": f"NAME = {name!r}"})


@pytest.mark.parametrize("command", [["worker", "--until-idle"], ["serve", "--host", "127.0.0.1"]])
def test_the_commands_refuse_with_the_fix(cli, command, monkeypatch):
    monkeypatch.setattr("agentic.web.server.serve", lambda *_: None)
    flows("import helpers")
    said = cli(*command, *BOTH, code=2).stderr
    assert "one/helpers.py" in said and "two/helpers.py" in said and "one process for each" in said


@pytest.mark.parametrize(
    "how",
    [
        {"top": "from helpers import NAME"},
        {"body": "import helpers"},
        {"body": "__import__('helpers')"},
        {"top": "import importlib; importlib.import_module('help' + 'ers')"},
        {"top": "import helpers", "helper": "helpers/__init__.py"},
        {"top": "import helpers.names", "helper": "helpers/names.py"},
    ],
)
def test_every_way_to_import_is_noticed(how):
    flows(**how)
    with pytest.raises(InputError, match="the module 'helpers'"):
        targets.load_together(BOTH, None, None)


@pytest.mark.parametrize(
    ("files", "more"),
    [
        ({"two/flow.py": "import steps", "two/steps.py": "def f():\n import helpers"}, {}),
        ({"two/helpers.py": None, "helpers.py": "", "two/flow.py": "import helpers"}, {}),
        ({"one/csv.py": "", "two/flow.py": "import csv"}, {}),
        (
            {"three/r.py": "import helpers\nR = {}", "three/helpers.py": ""},
            {"resources": "three/r.py:R"},
        ),
        ({}, {"executor": "processes"}),
    ],
)
def test_other_clashes(files, more):
    flows()
    write({name: text for name, text in files.items() if text is not None})
    for name in (name for name, text in files.items() if text is None):
        Path(name).unlink()
    with pytest.raises(InputError, match="cannot share a process"):
        targets.load_together(BOTH, None, **{"resources": None} | more)


@pytest.mark.parametrize("is_package", [True, False])
def test_what_does_not_clash_is_worked(cli, is_package):
    if is_package:
        flows("from . import helpers")
        write({"one/__init__.py": "", "two/__init__.py": ""})
    else:
        flows("import shared, json", "return __file__.split('/')[-2]")
        write({"shared.py": ""})
    for name in ("one", "two"):
        (stand_in := Plan(name)).add("who", lambda: None)
        stand_in.submit(run_id=name)
    cli("worker", *BOTH, "--until-idle")
    assert [Runs().get(name).outputs["who"] for name in ("one", "two")] == ["one", "two"]
    assert "helpers" not in sys.modules

"""`agentic` lists its names twice, for type checkers and for lazy loading. The lists agree."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import agentic

HEAVY = {"asyncio", "httpx", "jsonschema", "networkx", "pydantic", "rich", "tenacity"}


def typed_imports():
    tree = ast.parse(Path(agentic.__file__).read_text(encoding="utf-8"))
    return [
        (statement.module, alias)
        for block in tree.body
        if isinstance(block, ast.If) and ast.unparse(block.test) == "TYPE_CHECKING"
        for statement in block.body
        for alias in statement.names
    ]


def words_printed_by(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_type_checkers_see_exactly_the_public_names():
    # Only `name as name` counts as an export under strict checking.
    assert sorted(str(alias.asname) for _, alias in typed_imports()) == agentic.__all__
    assert dir(agentic) == agentic.__all__


def test_each_name_is_the_object_that_type_checkers_see():
    for module, alias in typed_imports():
        assert getattr(agentic, alias.asname) is getattr(import_module(module), alias.name)


def test_a_star_import_gives_every_name():
    code = "names = {}; exec('from agentic import *', names); print(*names)"
    assert set(words_printed_by(code)) == {*agentic.__all__, "__builtins__"}


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="'Plann'"):
        _ = agentic.Plann


def test_every_public_error_derives_from_agentic_error():
    public = [getattr(agentic, name) for name in agentic.__all__]
    errors = [item for item in public if isinstance(item, type) and issubclass(item, Exception)]
    assert agentic.PlanError in errors
    assert [error for error in errors if not issubclass(error, agentic.AgenticError)] == []


@pytest.mark.parametrize("statement", ["import agentic", "from agentic import Plan, task"])
def test_importing_loads_no_heavy_library(statement):
    loaded = set(words_printed_by(f"import sys; {statement}; print(*sys.modules)"))
    assert "agentic" in loaded
    assert not HEAVY & loaded


def test_the_testing_module_and_the_notifier_load_no_framework_or_client():
    code = "import sys, agentic; agentic.testing.Recorder, agentic.WebhookNotifier"
    loaded = set(words_printed_by(f"{code}; print(*sys.modules)"))
    assert "agentic.testing" in loaded
    assert not {"pytest", "unittest", "httpx"} & loaded

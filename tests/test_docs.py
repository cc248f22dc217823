"""The documentation's code runs, its lists are whole, and its links lead somewhere."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import pytest

import agentic
from agentic import HumanInterventionPortal, Runs
from agentic.cli import main
from agentic.engine.settings import RunSettings
from agentic.stores import open_store
from agentic.tasks.options import Options

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
TUTORIAL = ROOT / "docs" / "tutorial.md"
INDEX = ROOT / "docs" / "index.md"
REFERENCE = ROOT / "docs" / "reference.md"
MANUAL = [README, *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)[^\n]*\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name_of(page):
    return str(page.relative_to(ROOT))


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return [match for match in FENCE.finditer(read(page)) if match[1] == language]


def script_of(page):
    """The page's Python, on the lines that it has in the page, so that tracebacks point there."""
    script = ""
    for block in blocks(page, "python"):
        script += "\n" * (block.string.count("\n", 0, block.start(2)) - script.count("\n"))
        script += block[2]
    return script


@contextmanager
def started(command, folder):
    environment = {name: value for name, value in os.environ.items() if name != "AGENTIC_STORE"}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(process):
    output, _ = process.communicate(timeout=100)
    assert process.returncode == 0, output
    return output


def run(command, folder):
    with started(command, folder) as process:
        return output_of(process)


@pytest.mark.parametrize("page", [page for page in MANUAL if script_of(page)], ids=name_of)
def test_the_python_of_a_page_runs(page, tmp_path):
    (script := tmp_path / "page.py").write_text(script_of(page), encoding="utf-8")
    (folder := tmp_path / "empty").mkdir()
    run([sys.executable, script], folder)


def test_no_page_has_python_that_is_left_unrun():
    assert [name_of(page) for page in MANUAL if blocks(page, "py") or blocks(page, "pycon")] == []


def test_the_readme_commands_approve_a_run_from_another_terminal(tmp_path):
    (tmp_path / "refund.py").write_text(blocks(README, "python")[0][2], encoding="utf-8")
    session = "".join(block[2] for block in blocks(README, "console"))
    watch, approve = re.findall(r"^\$ (.*)", session, re.MULTILINE)
    with (
        open_store(tmp_path / ".agentic" / "agentic.db") as store,
        started(shlex.split(watch), tmp_path) as first_terminal,
    ):
        while not (requests := HumanInterventionPortal(store).pending()):
            assert first_terminal.poll() is None, first_terminal.communicate()[0]
            time.sleep(0.05)
        [request] = requests
        run(shlex.split(approve.replace("REQUEST_ID", request.id)), tmp_path)
        printed = output_of(first_terminal)
        assert request.id in printed and "paid 250.00" in printed

        assert "paid 250.00" in run(shlex.split(watch), tmp_path)
        assert Runs(store).get(request.run_id).tasks["pay"].attempt == 1


def test_the_tutorial_prints_what_it_shows_and_pays_each_order_once(tmp_path):
    (tmp_path / "refund.py").write_text(blocks(TUTORIAL, "python")[0][2], encoding="utf-8")
    session = "".join(block[2] for block in blocks(TUTORIAL, "console"))
    request_id = ""
    for exchange in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, *shown = exchange.splitlines()
        words = shlex.split(command.replace("REQUEST_ID", request_id))
        with started(["env", *words], tmp_path) as process:
            printed, _ = process.communicate(timeout=100)
        if shown == ["Killed"]:
            assert process.returncode == -signal.SIGKILL, printed
            continue
        assert process.returncode in (0, 3), printed
        if request := re.search(r"^(\w+)  [\w ]+ pay in run", printed, re.MULTILINE):
            request_id = request[1]
        for line in shown:
            assert line.replace("REQUEST_ID", request_id) in printed.splitlines(), printed
    assert (tmp_path / "ledger.txt").read_text() == "B-2 30.0\nA-17 200.0\n"


@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_the_commands_of_a_page_exist_with_their_options(page):
    shell = "".join(block[2] for block in [*blocks(page, "sh"), *blocks(page, "console")])
    for name, rest in re.findall(r"^(?:\$ )?agentic (\w+)([^|#\n]*)", shell, re.MULTILINE):
        command = main.get_command(None, name)
        assert command is not None, name
        known = {option for parameter in command.params for option in parameter.opts}
        assert set(re.findall(r"(?<![\w-])--[\w-]+", rest)) <= known, name


def rows(page, heading):
    """The cells of the table rows between this heading and the next of its level."""
    section = read(page).split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [line.split(" | ") for line in section.splitlines() if re.match(r"\| \[?`", line)]


def names_in(cell):
    return re.findall(r"`(\w[\w.-]*)[^`]*`", cell)


def listed(page, heading):
    return sorted(name for row in rows(page, heading) for name in names_in(row[0]))


def test_the_reference_lists_exactly_the_public_names():
    assert listed(REFERENCE, "`agentic`") == agentic.__all__


@pytest.mark.parametrize(
    ("heading", "options"), [("Task options", Options), ("Run options", RunSettings)]
)
def test_the_reference_lists_exactly_the_options(heading, options):
    assert listed(REFERENCE, heading) == sorted(
        field.name for field in fields(options) if field.init
    )


MODULES = {names_in(row[0])[0]: names_in(row[1]) for row in rows(REFERENCE, "Other modules")}


@pytest.mark.parametrize("name", MODULES)
def test_the_reference_lists_the_names_of_each_public_module(name):
    module, names = import_module(name), MODULES[name]
    assert sorted(names) == sorted(getattr(module, "__all__", names))
    assert all(hasattr(module, member) for member in names)


def test_the_reference_lists_exactly_the_extras():
    extras = tomllib.loads(read(ROOT / "pyproject.toml"))["project"]["optional-dependencies"]
    assert listed(REFERENCE, "Extras") == sorted(extras)


def test_the_command_line_page_lists_exactly_the_commands():
    assert set(listed(ROOT / "docs" / "cli.md", "Commands")) == set(main.list_commands(None))


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", read(page)))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if ":" not in link]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", sorted({*MANUAL, *ROOT.glob("*.md"), *ROOT.glob("adrs/*.md")}), ids=name_of
)
def test_relative_links_resolve(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_index_lists_every_page():
    tables = set(re.findall(r"^\| \[.+?\]\((.+?)\)", read(INDEX), re.MULTILINE))
    assert {page.name for page in MANUAL[1:]} - tables == {INDEX.name}

"""The documentation's code runs, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from agentic import HumanInterventionPortal, Runs
from agentic.stores import open_store

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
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


def test_the_readme_commands_approve_a_run_from_another_terminal(tmp_path):
    (tmp_path / "refund.py").write_text(blocks(README, "python")[0][2], encoding="utf-8")
    session = "".join(block[2] for block in blocks(README, "console"))
    watch, *others = re.findall(r"^\$ (.*)", session, re.MULTILINE)
    with (
        open_store(tmp_path / ".agentic" / "agentic.db") as store,
        started(shlex.split(watch), tmp_path) as first_terminal,
    ):
        while not (requests := HumanInterventionPortal(store).pending()):
            assert first_terminal.poll() is None, first_terminal.communicate()[0]
            time.sleep(0.05)
        [request] = requests
        printed = {}
        for line in others:
            command = shlex.split(line.replace("REQUEST_ID", request.id))
            printed[command[1]] = run(command, tmp_path)
            if command[1] == "approve":
                assert "paid 250.00" in output_of(first_terminal)
        assert request.id in printed["inbox"]
        assert "completed" in printed["show"]
        assert "finance" in printed["why"]

        assert "paid 250.00" in run(shlex.split(watch), tmp_path)
        assert Runs(store).get(request.run_id).tasks["pay"].attempt == 1


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", read(page)))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if ":" not in link]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*MANUAL, *sorted(ROOT.glob("adrs/*.md"))], ids=name_of)
def test_relative_links_resolve(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert {name_of(page) for page in MANUAL[1:]} <= set(links(README))

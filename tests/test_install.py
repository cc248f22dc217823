"""The package works as users get it: from a wheel or a git URL, far from the checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PLAN = """
from agentic import Plan, task

@task(approval=True)
def ship(version: int) -> str:
    return f"shipped {version}"

plan = Plan("release")
plan.add("ship", ship, version=plan.input["version"])
"""


def run(*command, cwd, code=0):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def pip(*arguments, cwd):
    quick = ("--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")
    run(sys.executable, "-m", "pip", *arguments, *quick, cwd=cwd)


def install_and_approve(requirement, folder):
    home = folder / "venv"
    venv.create(home, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
    python, agentic = Path(paths["scripts"], "python"), Path(paths["scripts"], "agentic")
    # Lends the dependencies and the build backend, but not the editable checkout: the .pth
    # files in a lent folder are not read.
    Path(paths["purelib"], "lent.pth").write_text(sysconfig.get_path("purelib"))
    pip("--python", python, "install", "--ignore-installed", requirement, cwd=folder)
    origin = run(python, "-c", "import agentic; print(agentic.__file__)", cwd=folder)
    assert Path(origin.strip()).is_relative_to(home)

    (folder / "release.py").write_text(PLAN)
    start = (agentic, "run", "release.py:plan", "--input", "version=7", "--run-id", "r", "--json")
    (request,) = json.loads(run(*start, cwd=folder, code=3))["requests"]
    run(agentic, "approve", request["id"], "--by", "on-call", cwd=folder)
    return json.loads(run(*start, cwd=folder))["outputs"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", ROOT, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


def test_the_wheel_carries_its_types_and_schemas(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    schemas = {f"agentic/schemas/{path.name}" for path in ROOT.glob("agentic/schemas/*.json")}
    assert schemas
    assert names >= {"agentic/py.typed", *schemas}
    assert names >= {"agentic/web/templates/inbox.html", "agentic/web/static/style.css"}
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"agentic"}


def test_a_plan_runs_from_the_wheel(wheel, tmp_path):
    assert install_and_approve(wheel, tmp_path) == {"ship": "shipped 7"}


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="the tree is not a git repository")
def test_a_plan_runs_from_a_git_url(tmp_path):
    assert install_and_approve(f"git+{ROOT.as_uri()}", tmp_path) == {"ship": "shipped 7"}

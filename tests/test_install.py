"""The package works as users get it: from a wheel or a git URL, far from the checkout."""

import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import venv
import zipfile
from email import message_from_bytes
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from agentic.extras import REQUIREMENTS

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = dict(PROJECT["optional-dependencies"])
ALL = EXTRAS.pop("all")
NOBODYS_DATABASE = "postgresql://127.0.0.1/unused"
USES = {
    # This environment has no pandas either, and a hint needs only its class.
    "arrow": "import agentic, sys; sys.modules['pandas'] = pandas = type(sys)('pandas'); "
    "pandas.DataFrame = type('DataFrame', (), {}); load = lambda: None; "
    "load.__annotations__['return'] = pandas.DataFrame; "
    "plan = agentic.Plan('p'); plan.add('load', load); plan.run()",
    "dask": "from agentic.executors import DaskExecutor",
    "gym": "from agentic.agent import GymEnvironment; GymEnvironment('Taxi-v4')",
    "mcp": "import agentic.integrations.mcp",
    "notify": "from agentic import WebhookNotifier; WebhookNotifier('mailto://127.0.0.1')",
    "openai": "from agentic import OpenAIModel; OpenAIModel('any')",
    "openai-agents": "import agentic.integrations.openai_agents",
    "otel": "from agentic import OpenTelemetryObserver; OpenTelemetryObserver()",
    "postgres": f"from agentic import Runs; Runs({NOBODYS_DATABASE!r})",
    "pydantic-ai": "import agentic.integrations.pydantic_ai",
    "web": "from agentic.web import create_app",
}
COMMANDS = {
    "arrow": "run uses_arrow.py:plan",
    "dask": "run refund.py --input order_id=B-2 --executor dask",
    "gym": "run uses_gym.py:plan",
    "mcp": "mcp refund.py",
    "notify": "run uses_notify.py:plan",
    "openai": "plan refund --tasks refund.py --model any",
    "openai-agents": "run uses_openai-agents.py:plan",
    "otel": "run uses_otel.py:plan",
    "postgres": f"inbox --store {NOBODYS_DATABASE}",
    "pydantic-ai": "run uses_pydantic-ai.py:plan",
    "web": "serve",
}


def run(*command, cwd, code=0):
    env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "AGENTIC_STORE")}
    done = subprocess.run(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def pip(*arguments, cwd):
    quick = ("--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")
    run(sys.executable, "-m", "pip", *arguments, *quick, cwd=cwd)


def link_with_dependencies(requirements, folder, linked):
    """What pip would install for them, taken from this environment so that no index is needed."""
    for requirement in map(Requirement, requirements):
        is_needed = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if is_needed and (found := distribution(requirement.name)).name not in linked:
            linked.add(found.name)
            for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (folder / top).exists():
                    (folder / top).symlink_to(found.locate_file(top))
            link_with_dependencies(found.requires or (), folder, linked)


class Installation:
    """An environment with the package and its core dependencies alone, beside the README's plan."""

    def __init__(self, requirement, folder):
        home, self.folder = folder / "venv", folder
        venv.create(home, symlinks=True)
        paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
        self._scripts, packages = Path(paths["scripts"]), Path(paths["purelib"])
        # Lends the build backend, but not the editable checkout: the .pth files in a lent
        # folder are not read.
        (lent := packages / "lent.pth").write_text(sysconfig.get_path("purelib"))
        python = self._scripts / "python"
        pip("--python", python, "install", "--ignore-installed", requirement, cwd=folder)
        lent.unlink()
        link_with_dependencies(PROJECT["dependencies"], packages, set())
        origin = self.python("import agentic; print(agentic.__file__)").stdout
        assert Path(origin.strip()).is_relative_to(home)

        readme = (ROOT / "README.md").read_text(encoding="utf-8")
        plan = re.search(r"^```python\n(.*?)^```$", readme, re.MULTILINE | re.DOTALL)[1]
        (folder / "refund.py").write_text(plan, encoding="utf-8")

    def python(self, source, code=0):
        return run(self._scripts / "python", "-c", source, cwd=self.folder, code=code)

    def agentic(self, line, code=0):
        return run(self._scripts / "agentic", *shlex.split(line), cwd=self.folder, code=code)

    def refund_with_approval(self):
        start = "run refund.py --input order_id=A-17 --run-id refund-A-17 --json"
        [request] = json.loads(self.agentic(start, code=3).stdout)["requests"]
        assert request["id"] in self.agentic("inbox").stdout
        self.agentic(f"approve {request['id']} --by finance")
        return json.loads(self.agentic(start).stdout)["output"]


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder, cwd=ROOT)
    [built] = folder.glob("*.tar.gz")
    return built


@pytest.fixture(scope="module")
def wheel(sdist):
    pip("wheel", "--no-cache-dir", sdist, cwd=sdist.parent)
    [built] = sdist.parent.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def core(wheel, tmp_path_factory):
    return Installation(wheel, tmp_path_factory.mktemp("core"))


def shipped_files():
    patterns = ["**/*.py", "py.typed", "schemas/*.schema.json", "web/templates/*", "web/static/*"]
    patterns += ["__init__.pyi", "stores/**/*.sql"]
    found = [list((ROOT / "agentic").glob(pattern)) for pattern in patterns]
    assert all(found)
    return {path.relative_to(ROOT).as_posix() for paths in found for path in paths}


def test_the_wheel_carries_code_types_schemas_and_pages_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == shipped_files()


def test_the_sdist_adds_only_what_describes_the_package(sdist):
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    needed = {"LICENSE", "PKG-INFO", "README.md", "pyproject.toml"}
    assert names - {".gitignore", "CHANGELOG.md"} == shipped_files() | needed


def test_the_wheel_carries_its_licence_and_description(wheel):
    info = f"agentic_plans-{PROJECT['version']}.dist-info"
    with zipfile.ZipFile(wheel) as archive:
        metadata = message_from_bytes(archive.read(f"{info}/METADATA"))
        assert archive.read(f"{info}/licenses/LICENSE") == (ROOT / "LICENSE").read_bytes()
    assert metadata["License-Expression"] == "MIT"
    assert "Typing :: Typed" in metadata.get_all("Classifier")
    assert metadata["Keywords"] and metadata["Summary"] and metadata.get_payload()


def test_the_readme_plan_runs_from_the_wheel(core):
    assert core.refund_with_approval() == "paid 250.00"


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="the tree is not a git repository")
def test_the_readme_plan_runs_from_a_git_url(tmp_path):
    installation = Installation(f"git+{ROOT.as_uri()}", tmp_path)
    assert installation.refund_with_approval() == "paid 250.00"


def test_help_and_every_top_level_name_need_no_extra(core):
    assert "serve" in core.agentic("--help").stdout
    assert PROJECT["version"] in core.agentic("--version").stdout
    core.python("from agentic import *; import agentic.agent, agentic.connectors, agentic.testing")


def test_every_requirement_has_a_floor_and_the_lists_of_extras_agree():
    assert EXTRAS == REQUIREMENTS
    assert sorted(ALL) == sorted({item for items in EXTRAS.values() for item in items})
    assert [item for item in [*PROJECT["dependencies"], *ALL] if ">=" not in item] == []


def install_command(message):
    return shlex.split(re.search(r"pip install .*", message)[0])


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_missing_extra_gives_its_command_in_python(core, extra):
    catching = f"import agentic\ntry: {USES[extra]}\nexcept agentic.AgenticError as e: print(e)"
    assert install_command(core.python(catching).stdout) == ["pip", "install", *EXTRAS[extra]]


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_missing_extra_gives_its_command_in_the_terminal(core, extra):
    (core.folder / f"uses_{extra}.py").write_text(USES[extra])
    message = core.agentic(COMMANDS[extra], code=2).stderr
    assert install_command(message) == ["pip", "install", *EXTRAS[extra]]
    assert "Traceback" not in message


def test_the_source_names_nothing_that_only_linux_has():
    linux_only = re.compile(
        r"/proc/|/dev/shm|prctl|epoll|inotify|F_OFD_|O_TMPFILE|O_PATH|O_DIRECT\b|TCP_KEEPIDLE"
        r"|SO_PEERCRED|CLOCK_BOOTTIME|signal\.(sigtimedwait|sigwaitinfo|SIGRT|SIGPWR)|os\.(sched_"
        r"|fdatasync|pipe2|pidfd|eventfd|memfd|posix_f|getrandom|waitid|splice|copy_file_range)"
    )
    sources = {path: path.read_text(encoding="utf-8") for path in ROOT.glob("agentic/**/*.py")}
    # Each is tested without them too.
    for path in ("intervention/liveness.py", "stores/sqlite/files.py", "stores/sqlite/locks.py"):
        del sources[ROOT / "agentic" / path]
    assert {
        path: hit[0] for path, text in sources.items() if (hit := linux_only.search(text))
    } == {}

import shutil
import subprocess

import pytest
from click.shell_completion import ShellComplete

from agentic import Holds, Runs
from agentic.cli import main


def offered(*words, typed=""):
    found = ShellComplete(main, {}, "agentic", "_AGENTIC_COMPLETE").get_completions([*words], typed)
    return [item.value for item in found]


def test_ids_and_tags_come_from_the_store(cli):
    cli("run", "plans.py:refund", "--input", "order_id=A", "--run-id", "r", code=3)
    Holds().hold("bank")
    assert offered("show") == offered("cancel") == ["r"]
    assert offered("why", "r") == offered("show", "r", "--task") == ["order", "pay"]
    assert offered("why", "r", typed="p") == ["pay"]
    assert offered("approve") == [Runs().get("r").requests[0].id]
    assert offered("retry") == offered("why", "absent") == offered("show", "--store", "no.db") == []
    assert offered("release") == ["bank"]


def test_no_store_is_created(project):
    before = set(project.rglob("*"))
    assert offered("show") == offered("approve") == offered("release") == []
    assert set(project.rglob("*")) == before


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("run_id", ["run-17", "run $(echo 1); 'a' [b] *"])
def test_what_bash_inserts_reads_back_as_the_id(cli, run_id):
    cli("run", "plans.py:timer", "--run-id", run_id, code=3)
    commands = """
        eval "$(agentic completion bash)"
        COMP_WORDS=(agentic show ru) COMP_CWORD=2
        _agentic_completion agentic
        eval "printf %s ${COMPREPLY[0]}"
    """
    assert subprocess.run(["bash", "-c", commands], capture_output=True, text=True).stdout == run_id

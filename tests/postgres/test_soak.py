import sys
from pathlib import Path

import pytest

from tests.support import run_script

SOAK, ROOT = [sys.executable, "-m", "soak"], Path(__file__).parents[2]


@pytest.mark.usefixtures("server")  # to be left out where there is no PostgreSQL
def test_each_kind_of_fault_does_no_harm():
    result = run_script(SOAK, "--postgres", "--workers", "4", "--faults", "10", cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
    figures = {line[:40].strip(): int(line[40:]) for line in result.stdout.splitlines()}
    kinds = ("kill", "freeze", "disconnect", "restart", "crash")
    assert [figures[f"{kind}: times"] for kind in kinds] == [4, 1, 3, 1, 1]
    assert sum(figures[f"{kind}: runs in flight"] for kind in kinds) > 0
    assert figures["answers accepted"] > 0


@pytest.mark.parametrize("options", [["--fault", "crash"], ["--postgres", "--store", "other.db"]])
def test_only_its_own_server_is_harmed(options):
    result = run_script(SOAK, *options, cwd=ROOT)
    assert result.returncode == 2 and "--postgres" in result.stderr

"""Type checkers accept a right flow, and find each mistake on its line."""

import json
import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from agentic.tasks.options import Options, TaskOptions

ROOT = Path(__file__).parents[2]
PROGRAM = """
from datetime import timedelta
from typing import assert_type

from tenacity.wait import wait_fixed

from agentic import Approval, Call, Context, flow, task


@task(retries=2, timeout=timedelta(seconds=5), retry_on=(OSError, KeyError), tags=["a"])
def price(order_id: str) -> int:
    return 1


@task(approval=lambda parameters: parameters["amount"] > 1, retry_wait=wait_fixed(1))
def pay(context: Context, amount: int) -> str:
    return "paid"


@task(approval=Approval(count=2), on_failure="ask", verify=lambda output: output > 0)
async def count(word: str) -> int:
    return 1


@flow(name="refund", version=2)
def refund(order_id: str) -> str:
    assert_type(price(order_id), int)
    assert_type(price.with_options(retries=1).start(order_id), Call[int])
    assert_type(count.start("a").result(), int)
    assert_type(pay.start(amount=1), Call[str])
    assert_type(flow.ask.start("Go?", schema=bool, to="finance", show={"a": 1}), Call[bool])
    price(17)  # wrong
    price.start(order="A")  # wrong
    pay("much")  # wrong
    refund(17)  # wrong
    price(order_id).upper()  # wrong
    price.start(order_id).result().upper()  # wrong
    flow.step("p", price, order_id="A").upper()  # wrong
    price.with_options(retrys=1)  # wrong
    flow.ask("Go?", expire=5)  # wrong
    flow.ask.start("Go?", too="finance")  # wrong
    flow.sleep("long")  # wrong
    return pay(price(order_id))


@flow
async def counting() -> str:
    assert_type(await price.start("A"), int)
    return await count("a")  # wrong


task(retrys=2)  # wrong
task(retries="2")  # wrong
task(on_failure="stop")  # wrong
task(tags="payments")  # wrong
flow(nme="refund")  # wrong
"""


def check(*command):
    done = subprocess.run(
        [sys.executable, "-m", *map(str, command)], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


def by_mypy(path):
    quick = ["--follow-imports=silent", "--no-site-packages", "--ignore-missing-imports"]
    told = check("mypy", *quick, f"--cache-dir={os.devnull}", path)
    return {int(line) for line in re.findall(r"program\.py:(\d+): error", told)}, told


def by_pyright(path):
    (config := path.with_name("pyrightconfig.json")).write_text(
        json.dumps({"extraPaths": [str(ROOT)]})
    )
    told = check("pyright", "--outputjson", "--pythonpath", sys.executable, "-p", config, path)
    found = json.loads(told)["generalDiagnostics"]
    errors = {it["range"]["start"]["line"] + 1: it["message"] for it in found}
    return set(errors), "\n".join(f"{line}: {message}" for line, message in errors.items())


@pytest.mark.timeout(300)
@pytest.mark.parametrize("checker", [by_mypy, by_pyright])
def test_each_mistake_is_found_and_nothing_else(checker, tmp_path, monkeypatch):
    # Or it would ask the registry for its latest release.
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")
    (path := tmp_path / "program.py").write_text(PROGRAM)
    lines, told = checker(path)
    assert lines == {n for n, line in enumerate(PROGRAM.split("\n"), 1) if "# wrong" in line}, told


def test_every_option_has_a_type():
    assert [*TaskOptions.__annotations__] == [field.name for field in fields(Options)]

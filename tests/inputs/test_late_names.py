"""A hint may name what is defined later, or only for a type checker. From 3.14 that is usual."""

import sys

from tests.support import run_script, script

LAZY = "" if sys.version_info >= (3, 14) else "from __future__ import annotations\n"
PROGRAM = """
from dataclasses import dataclass

from agentic import Context, Plan, PlanError, carry, flow, task
from agentic.executors import ProcessExecutor


def is_fine(value: Missing, more: Missing = None) -> Missing:
    return True


def no_inputs(due: Missing) -> Missing:
    return {}


def forget(output: Order) -> None: ...


@task(verify=is_fine, rules=is_fine, undo=forget)
def place(n: int, context: Context) -> Order:
    return Order(n)


@task(cache=60)
def count(orders: list[Order], more: Order | None = None) -> int:
    return sum(order.n for order in orders)


@flow
def shop() -> Order:
    return place(count([place(2), place(3)]))


@dataclass
class Order:
    n: int


def refused(n: Missing) -> int: ...


shop.schedule("0 0 * * *", inputs=no_inputs)
with ProcessExecutor(1) as executor:
    print(shop.run(executor=executor).output)
plan = Plan("loop")
plan.add("t", lambda n: n, n=carry(1)).until(is_fine, limit=2)
print(plan.run().status)
try:
    plan.add("refused", refused, n=1)
except PlanError as error:
    print(error)
"""


def test_only_a_hint_that_is_needed_must_resolve(tmp_path):
    done = run_script(script(tmp_path, LAZY + PROGRAM))
    assert done.stdout.splitlines()[:2] == ["{'n': 5}", "completed"], done.stderr
    assert "the hint cannot be resolved (name 'Missing' is not defined)" in done.stdout

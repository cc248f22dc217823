"""The plans that are measured: typed tasks that do next to nothing."""

from agentic import Plan, RunResult, each, task
from agentic.tasks.definition import AnyDefinition
from benchmarks.harness import require


@task
def increment(n: int) -> int:
    return n + 1


def chain(size: int, work: AnyDefinition = increment) -> Plan:
    plan = Plan("chain")
    step = plan.add("s1", work, n=0)
    for number in range(2, size + 1):
        step = plan.add(f"s{number}", work, n=step.output)
    return plan


def check_chain(result: RunResult, size: int) -> None:
    expected = {f"s{number}": number for number in range(1, size + 1)}
    require(result.outputs == expected, f"the chain to count to {size}")


def fan_out(size: int, work: AnyDefinition = increment) -> Plan:
    plan = Plan("fan-out")
    plan.add("items", work, n=each(list(range(size))))
    return plan


def check_fan_out(result: RunResult, size: int) -> None:
    require(result.outputs == {"items": list(range(1, size + 1))}, f"{size} items, in order")

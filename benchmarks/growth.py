"""A chat whose history grows each round, and other jobs at ten times their usual size."""

import gc
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from agentic import HumanInterventionPortal, Plan, carry, task
from agentic.stores import open_store
from benchmarks._tenfold import CASES, Case
from benchmarks.footprint import bytes_in
from benchmarks.harness import Figure, peak_bytes, require, scratch_file, timed

ROUNDS = 1
SHORT, LONG = 100, 1_000
Messages = list[dict[str, str]]


def _said(number: int) -> str:
    return random.Random(number).randbytes(250).hex()


def as_list(history: Messages) -> Messages:
    return [*history, {"role": "assistant", "content": _said(len(history))}]


def as_text(history: str) -> str:
    return history + _said(len(history))


@task(approval=True)
def publish(history: Messages | str) -> int:
    return len(history)


def chat(shape: str, rounds: int) -> tuple[Plan, int]:
    """A plan that waits for a person after its last round, and what it then gives."""
    reply, empty, length = (as_list, [], rounds) if shape == "list" else (as_text, "", rounds * 500)
    plan = Plan("chat")
    talk = plan.add("talk", reply, history=carry(empty))
    talk.until(lambda history: len(history) == length, limit=rounds)
    plan.add("publish", publish, history=talk.output)
    return plan, length


def resume(shape: str, rounds: int, path: Path) -> None:
    """In a process of its own. Prints its peak memory, in bytes."""
    plan, length = chat(shape, rounds)
    require(plan.run(store=path, run_id="chat").outputs["publish"] == length, "the whole history")
    print(peak_bytes())


def cost(shape: str, rounds: int) -> tuple[float, float, float]:
    """The seconds to run, the MB on disk, and the MB of memory to resume."""
    with scratch_file() as path:
        seconds, result = timed(lambda: chat(shape, rounds)[0].run(store=path, run_id="chat"))
        with HumanInterventionPortal(path).store as store:
            HumanInterventionPortal(store).approve(result.requests[0].id)
        command = [sys.executable, "-m", __name__, shape, str(rounds), str(path)]
        memory = int(subprocess.check_output(command)) / 1e6
        return seconds, bytes_in(path.parent) / 1e6, memory


def processor_seconds(case: Case, size: int) -> float:
    with scratch_file() as path, open_store(path) as store:
        work = case.prepare(store, size)
        gc.collect()
        # Or the larger size alone would pay for a full collection of every library's objects.
        gc.freeze()
        start = time.process_time()
        work()
        seconds = time.process_time() - start
        gc.unfreeze()
        return seconds


def tenfold(case: Case) -> Figure:
    # The first also pays for imports.
    usual = min(processor_seconds(case, case.size) for _ in range(2))
    name = f"{case.name.format(f'{10 * case.size:,}')} / {case.size:,}"
    return Figure(name, processor_seconds(case, 10 * case.size) / usual, at_most=case.at_most)


def measure(rounds: int) -> Iterator[Figure]:
    for shape in ("list", "text"):
        short, (seconds, disk, memory) = cost(shape, SHORT)[1], cost(shape, LONG)
        name = f"a {shape}, {LONG:,} rounds of 0.5 kB"
        yield Figure(f"{name}: to run", seconds, "s")
        yield Figure(f"{name}: on disk", disk, "MB", at_most=5)
        yield Figure(f"{name}: on disk / {SHORT} rounds", disk / short, at_most=12)
        yield Figure(f"{name}: memory to resume", memory, "MB", at_most=150)
    yield from map(tenfold, CASES)


if __name__ == "__main__":
    resume(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))

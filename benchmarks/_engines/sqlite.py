"""No engine at all: call each function in turn, and commit one row with its output."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks._engines import DURABILITY, Prepared, connect, require_durable
from benchmarks._work import Chains, FanOut, Work, Workflow, combine, increment, total
from benchmarks.harness import require


@contextmanager
def committing(work: Work, path: Path) -> Iterator[Callable[[int], int]]:
    def commit(output: int) -> int:
        connection.execute("INSERT INTO outputs VALUES (?)", (output,))
        connection.commit()
        return output

    with closing(connect(path)) as connection:
        connection.execute("CREATE TABLE outputs (output)")
        yield commit
        require_durable(connection.execute(DURABILITY))
        [(rows,)] = connection.execute("SELECT count(*) FROM outputs")
        require(rows == work.tasks, "a row for each task")


def chains(work: Chains, path: Path) -> Prepared:
    def count() -> int:
        n = 0
        for _ in range(work.length):
            n = commit(increment(n))
        return n

    with committing(work, path) as commit:
        yield lambda: [count() for _ in range(work.runs)]


def fan_out(work: FanOut, path: Path) -> Prepared:
    with committing(work, path) as commit:
        yield lambda: commit(total([commit(increment(n)) for n in range(work.width)]))


def workflow(work: Workflow, path: Path) -> Prepared:
    def run() -> list[int]:
        values: list[int] = []
        for number, parents in enumerate(work.parents):
            values.append(commit(combine(number, [values[parent] for parent in parents])))
        return values

    with committing(work, path) as commit:
        yield run


WAYS = {Chains: {"loop": chains}, FanOut: {"loop": fan_out}, Workflow: {"loop": workflow}}

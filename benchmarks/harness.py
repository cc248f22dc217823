"""What the benchmarks share: timing, checking and the table."""

import gc
import os
import platform
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

ROOT = Path(__file__).parents[1]
# The figures of each benchmark's last run.
SAVED = ROOT / "build/benchmarks"

MEASURED = "Measured"

Key = TypeVar("Key")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Figure:
    """In the manual's table, `name` is its row. Figures may share a cell."""

    name: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    # A goal is shown like a target, but to fall short of it fails nothing.
    is_goal: bool = False
    column: str = MEASURED

    @property
    def label(self) -> str:
        return self.name if self.column == MEASURED else f"{self.name}: {self.column}"

    @property
    def amount(self) -> str:
        return f"{_number(self.value)} {self.unit}".strip()

    @property
    def target(self) -> str:
        bounds = {"≤": self.at_most, "≥": self.at_least}
        return ", ".join(f"{sign} {_number(n)}" for sign, n in bounds.items() if n is not None)

    @property
    def is_short(self) -> bool:
        is_over = self.at_most is not None and self.value > self.at_most
        return is_over or (self.at_least is not None and self.value < self.at_least)

    @property
    def is_missed(self) -> bool:
        return self.is_short and not self.is_goal


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.{4 if 1 < value < 1.01 else 3}g}"


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    """The seconds that it took, and its result. The collector stays on, as it is for users."""
    gc.collect()
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_of(rounds: int, cases: Mapping[Key, Callable[[], float]]) -> dict[Key, float]:
    """Each case's lowest sample. Cases take turns, so that a busy spell hits them all alike."""
    samples = [{key: case() for key, case in cases.items()} for _ in range(rounds)]
    return {key: min(sample[key] for sample in samples) for key in cases}


def require(is_right: bool, what: str) -> None:
    """A wrong result has no speed."""
    if not is_right:
        raise SystemExit(f"wrong result: expected {what}")


@contextmanager
def scratch_file() -> Iterator[Path]:
    """A path in a new folder under $TMPDIR, which decides the disk that is measured."""
    with TemporaryDirectory(prefix="agentic-bench-") as folder:
        yield Path(folder, "store.db")


def describe_machine() -> str:
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}"
    )


def show(title: str, figures: Iterable[Figure]) -> None:
    table = Table(title, "measured", "target", "", box=box.SIMPLE)
    for figure in figures:
        cells = [figure.label, figure.amount]
        if figure.target:
            verdict = "MISSED" if figure.is_short else "met"
            cells += [figure.target, f"goal {verdict.lower()}" if figure.is_goal else verdict]
        table.add_row(*map(Text, cells))
    Console(width=100).print(table)


def peak_bytes() -> int:
    """This process's highest resident size. `ru_maxrss` would start from its parent's."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024

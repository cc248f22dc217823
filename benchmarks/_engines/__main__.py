"""Times one engine on request. In a process of its own, it pays for no other's heap or threads."""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Any, BinaryIO

from benchmarks._engines import Prepared
from benchmarks._work import Work
from benchmarks.harness import require, scratch_file, timed

WARM_UP_TASKS = 5


def seconds_per_task(way: Callable[..., Prepared], work: Work) -> float:
    with scratch_file() as path, contextmanager(way)(work, path) as run:
        seconds, result = timed(run)
    require(result == work.expected(), f"the right outputs from {way.__module__}.{way.__name__}")
    return seconds / work.tasks


def serve(ways: dict[type, dict[str, Any]], replies: BinaryIO) -> None:
    warm = set()
    while sys.stdin.buffer.peek(1):
        work, skipped = pickle.load(sys.stdin.buffer)
        samples = {}
        for name, way in ways.get(type(work), {}).items():
            if name in skipped:
                continue
            if way not in warm:
                seconds_per_task(way, work.at_most(WARM_UP_TASKS))
                warm.add(way)
            samples[name] = seconds_per_task(way, work)
        pickle.dump(samples, replies)


if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # What an engine prints must not land among the replies.
    adapter = import_module(f"benchmarks._engines.{sys.argv[1]}")
    with getattr(adapter, "running", nullcontext)():
        serve(adapter.WAYS, replies)

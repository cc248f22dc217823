"""A 1 GB `File` from one task to the next: the memory and time of the whole process."""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from agentic import File, Plan
from benchmarks.harness import Figure, peak_bytes, require, scratch_file, timed

ROUNDS = 1
MEGABYTES = 1_000


def make(path: str) -> File:
    return File.of(path)


def digest(file: File) -> str:
    with file.open() as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def pass_on(path: str, store: str) -> None:
    plan = Plan("large")
    plan.add("digest", digest, file=plan.add("make", make, path=path).output)
    found = plan.run(store=store).outputs["digest"]
    print(json.dumps([found, peak_bytes()]))


def write_noise(path: Path) -> str:
    expected = hashlib.sha256()
    with path.open("wb") as file:
        for _ in range(MEGABYTES):
            file.write(noise := os.urandom(10**6))
            expected.update(noise)
    return expected.hexdigest()


def figures(name: str, path: Path, store: str, expected: str) -> Iterator[Figure]:
    command = [sys.executable, "-m", __name__, str(path), store]
    seconds, output = timed(lambda: subprocess.check_output(command))
    found, peak = json.loads(output)
    require(found == expected, "the same bytes in the second task")
    yield Figure(f"1 GB file on {name}: peak memory", peak / 10**6, "MB", at_most=200)
    yield Figure(f"1 GB file on {name}: time", seconds, "s")


def measure(rounds: int) -> Iterator[Figure]:
    from tests.postgres.server import Server

    with scratch_file() as path:
        expected = write_noise(path)
        with scratch_file() as store:
            yield from figures("SQLite", path, str(store), expected)
        with Server() as server:
            yield from figures("PostgreSQL", path, server.database(), expected)


if __name__ == "__main__":
    pass_on(*sys.argv[1:])

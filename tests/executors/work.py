"""Tasks for the executor tests, and ways to watch their processes."""

import os
import time
from pathlib import Path

import psutil
import pytest

SECRET = "s3cr3t-" + "value-9f2c"


def on(*kinds):
    return pytest.mark.parametrize("executor", kinds, indirect=True)


def note(path):
    with Path(path).open("a") as file:
        file.write(f"{os.getpid()}\n")


def pids(path):
    return [int(line) for line in Path(path).read_text().split()] if Path(path).exists() else []


def block(log: str, gate: str):
    """Notes its start, and returns once the gate exists."""
    note(log)
    deadline = time.monotonic() + 60
    while not Path(gate).exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    return os.getpid()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True

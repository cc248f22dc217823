import os
import shutil
import subprocess

import pytest

from agentic.stores.sqlite import locks

OWN_LOCKS = "own locks" if locks.HAS_OPEN_FILE_LOCKS else "keeper"
PRELUDE = """
import os, sys, threading
from pathlib import Path
from agentic.errors import StoreError
from agentic.stores import open_store
from agentic.stores.sqlite import checkpoints, locks

locks.HAS_OPEN_FILE_LOCKS = %r
path = Path(os.environ["AGENTIC_STORE"])

def add(store, kind="k", **payload):
    return store.append("t", "percepts", "COMMIT", kind, payload, "tool")

def say(*words):
    print(*words, flush=True)

def read_every_file():
    for file in path.parent.glob(path.name + "*"):
        file.open("rb").close()
"""


def heard(child):
    return child.stdout.readline().strip()


def tell(child):
    print(file=child.stdin, flush=True)


def shell(path, sql):
    """What the `sqlite3` program prints."""
    if shutil.which("sqlite3") is None and not os.environ.get("CI"):
        pytest.skip("needs the sqlite3 program")
    command = ["sqlite3", "-cmd", ".timeout 30000", str(path), sql]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

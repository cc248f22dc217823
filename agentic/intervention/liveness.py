"""Whether a `once` function may still be running, told from the process that called it.

It goes by the process table and not by locks or connections: those can end while the process lives.
"""

from __future__ import annotations

import os
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

# Where a function was called, as it is stored with the start.
Place = dict[str, Any]

# The tokens of the calls in this process that have not ended.
_running: set[str] = set()


def process_name() -> str:
    return f"{os.getpid()} on {platform.node()}"


def begin() -> Place:
    """Before the start is stored, so that no reader of it can find the call missing."""
    token = os.urandom(6).hex()
    _running.add(token)
    return {**_process(os.getpid()), "token": token}


def end(place: Place) -> None:
    _running.discard(place["token"])


def has_ended(place: Place, *, is_same_machine: bool) -> bool:
    """False wherever it cannot be known, as on another host or in another container."""
    here = _process(os.getpid())
    if place["boot"] != here["boot"]:
        return is_same_machine and place["host"] == here["host"]
    if any(place[key] != here[key] for key in ("host", "namespace")):
        return False
    if (place["pid"], place["since"]) == (here["pid"], here["since"]):
        return place["token"] not in _running
    return _is_gone(place["pid"], place["since"])


def _is_gone(pid: int, since: str | None) -> bool:
    if os.name != "posix":
        return False  # There, `kill` would end it.
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    # It may be dead and not yet waited for, or another process may have its number.
    state, started = _status(pid)
    return state == "Z" or (None not in (since, started) and started != since)


def _status(pid: int) -> tuple[str | None, str | None]:
    """Its state and its start time, on Linux."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        return fields[0], fields[19]
    return None, None


@cache
def _process(pid: int) -> Place:
    boot = namespace = None
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    with suppress(OSError):
        namespace = Path("/proc/self/ns/pid").stat().st_ino
    machine = {"host": platform.node(), "boot": boot, "namespace": namespace}
    return {**machine, "pid": pid, "since": _status(pid)[1]}

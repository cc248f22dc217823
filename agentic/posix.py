"""What Windows lacks: forks, file locks, process groups and syncing a folder."""

import os
from collections.abc import Callable
from pathlib import Path

from agentic.errors import AgenticError

IS_POSIX = hasattr(os, "register_at_fork")


def at_fork(**hooks: Callable[[], object]) -> None:
    if IS_POSIX:
        os.register_at_fork(**hooks)


def require_posix(feature: str, instead: str, error: type[AgenticError] = AgenticError) -> None:
    if not IS_POSIX:
        raise error(f"{feature} needs Linux, macOS or BSD; on Windows use WSL, {instead}")


def sync_to_disk(path: Path) -> None:
    """Make a file's bytes, or a folder's names, outlast a power cut."""
    if IS_POSIX:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

"""What Windows lacks: forks, file locks and process groups."""

import os
from collections.abc import Callable

from agentic.errors import AgenticError

IS_POSIX = hasattr(os, "register_at_fork")


def at_fork(**hooks: Callable[[], object]) -> None:
    if IS_POSIX:
        os.register_at_fork(**hooks)


def require_posix(feature: str, instead: str, error: type[AgenticError] = AgenticError) -> None:
    if not IS_POSIX:
        raise error(f"{feature} needs Linux, macOS or BSD; on Windows use WSL, {instead}")

"""How `Plan.run` and `Task.perform` reach the engine: the one import that points upwards."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentic.engine.entry import Engine


@cache
def engine() -> type[Engine]:
    from agentic.engine.entry import Engine

    return Engine

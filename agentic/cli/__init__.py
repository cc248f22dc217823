"""The `agentic` command, and its terminal for use in a script."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

from agentic.cli.app import main

if TYPE_CHECKING:
    from agentic.journal.result import RunResult
    from agentic.plans.plan import Plan, RunOptions

__all__ = ["main", "run_interactively"]


def run_interactively(
    plan: Plan,
    inputs: Any = None,
    *,
    target: str | None = None,
    next_steps: bool = True,
    **options: Unpack[RunOptions],
) -> RunResult:
    """`plan.run` as `agentic run` does it: with progress, and on a terminal with questions.

    A run left waiting prints the commands that answer and resume it. They name the plan as
    `target` (`file.py:name`), by default the script's own global. `next_steps=False` leaves
    them to the caller. A failed run is returned, unless `check=True`.
    """
    from agentic.cli.driving import drive
    from agentic.cli.targets import target_in_script

    return drive(plan, inputs, target or target_in_script(plan), options, next_steps=next_steps)

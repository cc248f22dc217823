"""Drive a run for a person: show its progress, and put its questions."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, NoReturn

import click

from agentic.cli import views
from agentic.cli.next_steps import NextSteps
from agentic.cli.output import DONE, FAILED, WAITING, complain, say
from agentic.cli.report import report
from agentic.engine.opening import new_run_id
from agentic.errors import RunBusy, RunFailed
from agentic.journal.result import RunResult
from agentic.observers.inside import state_of
from agentic.operations.runs import Runs
from agentic.plans.plan import Plan, RunOptions
from agentic.stores import StoreLike
from agentic.stores.borrowing import borrowed
from agentic.tasks.status import RESTING_RUNS
from agentic.tasks.task import Task
from agentic.text import shorten


class PlainProgress:
    """One line for each change of status."""

    def __init__(self, steps: NextSteps, shows_requests: bool) -> None:
        self._steps = steps
        self._shows_requests = shows_requests

    def run_changed(self, run: RunResult, old: str, new: str) -> None:
        if new in ("running", "undoing"):
            say(f"Run {run.run_id} is {new}")

    def update(self, event_type: str, task: Task, *args: Any) -> None:
        if event_type == "status_change":
            has_failed = task.status in ("failed", "retrying") and task.failure
            detail = shorten(str(task.failure), 200) if has_failed else views.duration(task)
            detail = views.outcome(task) if state_of(task).hold else detail
            say(f"  {task.status:<11}  {task.id}  {detail}".rstrip())
        elif event_type == "intervention_requested" and self._shows_requests:
            say(*views.inbox_lines(args, self._steps), "")


def drive(
    plan: Plan,
    inputs: Any,
    target: str | list[str] | None,
    options: RunOptions,
    *,
    is_plain: bool = False,
    by: str | None = None,
    groups: tuple[str, ...] = (),
    next_steps: bool = True,
    fork: tuple[str, Iterable[str]] | None = None,
) -> RunResult:
    """`fork` is the source run and the steps to redo."""
    given_id, store = options.get("run_id"), options.get("store")
    run_id = new_run_id(plan.name) if given_id is None else given_id
    steps, observers = NextSteps(store, target), list(options.get("observers", ()))
    is_terminal = not is_plain and sys.stdout.isatty()
    must_wait = options.get("wait", False)

    start = partial(plan.fork, *fork) if fork else partial(plan.run, inputs)

    def advance(call: Callable[..., RunResult], wait: bool) -> RunResult:
        with _progress(is_terminal, steps, wait) as progress:
            own: RunOptions = {"run_id": run_id, "wait": wait, "observers": [*observers, progress]}
            return call(**(options | own | {"check": False}))

    shown: set[str] = set()
    with resumable(steps, run_id):
        run = advance(start, wait=False)
        note_command(run, steps)
        if run.status == "queued":
            run = _as_stored(store, run_id, wait=False)
        try:
            resume = partial(advance, plan.run)
            run = attend(
                run, resume, steps, shown, is_plain=is_plain, by=by, groups=groups, wait=must_wait
            )
        except RunBusy:
            say("Another process has taken up the run, and will go on with it.")
            run = _as_stored(store, run_id, wait=must_wait)
    if fork:
        say("", f"Run {run_id} is a fork of run {fork[0]}.")
    is_brief = run.status == "waiting" and not next_steps
    say(*(["", views.headline(run)] if is_brief else report(run, steps, shown)))
    if run.status == "failed" and options.get("check"):
        raise RunFailed(views.headline(run), run)
    return run


def note_command(run: RunResult, steps: NextSteps) -> None:
    if run.status in (*RESTING_RUNS, "failed"):
        with borrowed(steps.store) as opened:
            steps.note_in(opened, run.run_id)


def exit_as(run: RunResult, print_json: Callable[[Any], None] | None) -> NoReturn:
    """End the command with the run's exit code, after its document if one is wanted."""
    if print_json:
        print_json(views.run_document(run))
    if run.status == "completed":
        click.get_current_context().exit(DONE)
    is_lost = run.status in ("failed", "rejected", "cancelled")
    click.get_current_context().exit(FAILED if is_lost else WAITING)


@contextmanager
def resumable(steps: NextSteps, run_id: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        complain(f"\nInterrupted. To resume:\n  {steps.resuming(run_id)}")
        raise


def attend(
    run: RunResult,
    resume: Callable[[bool], RunResult],
    steps: NextSteps,
    shown: set[str],
    *,
    is_plain: bool,
    by: str | None,
    groups: tuple[str, ...],
    wait: bool,
) -> RunResult:
    """Put a waiting run's questions on a terminal, then stay if told to.

    `resume` takes `wait`. `shown` gets the ids of the requests that were printed in full.
    """
    if not is_plain and sys.stdout.isatty() and sys.stdin is not None and sys.stdin.isatty():
        from agentic.cli.prompts import Interview

        interview = Interview(by, groups, shown)
        while run.status in RESTING_RUNS and run.requests:
            with borrowed(steps.store) as opened:
                if not interview.put(opened, run.requests):
                    break
                row = opened.get_run(run.run_id)
            # To resume a run that has failed elsewhere meanwhile would be to retry it.
            if row is not None and row.status == "failed":
                return _as_stored(steps.store, run.run_id, wait=False)
            run = resume(False)
    if wait and run.status in RESTING_RUNS:
        say(*views.inbox_lines(run.requests, steps, shown=shown))
        say("", f"Run {run.run_id} is waiting...")
        return resume(True)
    return run


def _as_stored(store: StoreLike, run_id: str, *, wait: bool) -> RunResult:
    with borrowed(store) as opened:
        runs = Runs(opened)
        for _ in runs.follow(run_id) if wait else ():
            pass
        return runs.get(run_id)


def _progress(is_terminal: bool, steps: NextSteps, wait: bool) -> AbstractContextManager[Any]:
    if not is_terminal:
        return nullcontext(PlainProgress(steps, shows_requests=wait))
    from agentic.cli.live import live_board

    return live_board()

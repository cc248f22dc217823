"""`agentic plan`."""

import json
import re
from pathlib import Path
from typing import Any

import click

from agentic.cli import options
from agentic.cli.driving import PlainProgress, attend, exit_as, note_command, resumable
from agentic.cli.importing import load_module
from agentic.cli.next_steps import NextSteps
from agentic.cli.output import reserve_stdout, say
from agentic.cli.report import report
from agentic.engine.opening import new_run_id
from agentic.errors import InputError
from agentic.journal.result import RunResult
from agentic.operations.runs import Runs
from agentic.planner import ModelError, OpenAIModel, Prompt, Reply, TaskPlanner
from agentic.planner.handover import APPROVE, MOST_REDRAFTS, Handover, own_id
from agentic.stores.borrowing import borrowed

_NO_MODEL = "name a model with --model NAME or $AGENTIC_MODEL"


class _PlanSteps(NextSteps):
    def __init__(self, store: str | None, goal: str, given: dict[str, Any]) -> None:
        super().__init__(store)
        # A leading dash would read as an option; the planner strips the space.
        self._running = ["plan", f" {goal}" if goal.startswith("-") else goal]
        self._running += [
            f"--{name}={value}" for name, value in given.items() if value not in (None, "")
        ]

    def resuming(self, run_id: str, *more: str) -> str:
        return super().resuming(own_id(run_id), *more)


@click.command()
@click.argument("goal")
@click.option(
    "--tasks",
    metavar="MODULE",
    required=True,
    help="The module or file.py with the tasks that it may use.",
)
@click.option(
    "--model",
    metavar="NAME",
    envvar="AGENTIC_MODEL",
    help="The model's name. Default: $AGENTIC_MODEL.",
)
@click.option(
    "--base-url", metavar="URL", help="The model's API. Default: $OPENAI_BASE_URL, else OpenAI's."
)
@click.option(
    "--token-limit",
    type=click.IntRange(1),
    metavar="N",
    help="The most tokens to spend on each draft.",
)
@click.option(
    "--redrafts",
    type=click.IntRange(0, MOST_REDRAFTS),
    metavar="N",
    help="Most new drafts after a rejection with a note. Default: 2.",
)
@click.option("--run-id", metavar="ID", help="Name the run. The same id resumes it.")
@options.wait_option
@click.option("--out", metavar="FILE", help="Save the plan document too, as JSON.")
@options.by_option
@options.group_option
@options.store_option
@options.json_option
def plan(
    goal: str,
    tasks: str,
    model: str | None,
    base_url: str | None,
    token_limit: int | None,
    redrafts: int | None,
    run_id: str | None,
    wait: bool,
    out: str | None,
    by: str | None,
    groups: tuple[str, ...],
    store: str | None,
    as_json: bool,
) -> None:
    """Have a model draft a plan, and run it once approved.

    The model's key is read from $OPENAI_API_KEY.

    \b
    $ agentic plan "Refund order A-17" --tasks shop.py --model NAME
    """
    print_json = reserve_stdout() if as_json else None
    if model is None and run_id is None:
        raise InputError(_NO_MODEL)
    asked = OpenAIModel(model, base_url=base_url) if model else _no_model
    given: dict[str, Any] = {} if redrafts is None else {"redrafts": redrafts}
    planner = TaskPlanner(load_module(tasks), asked, token_limit=token_limit, **given)
    id = new_run_id(planner.name) if run_id is None else own_id(run_id)
    # A URL's password and query may be credentials, which are never shown.
    url = base_url and re.sub(r"(?<=://)[^/]*@|\?.*", "", base_url)
    again = {"tasks": tasks, "model": model, "base-url": url, "token-limit": token_limit}
    steps = _PlanSteps(store, goal, again | given | {"out": out})

    def advance(wait: bool) -> RunResult:
        observers = [PlainProgress(steps, shows_requests=wait)]
        run = planner.run(goal, run_id=id, store=store, observers=observers, wait=wait, check=False)
        note_command(run, steps)
        if out:
            _save(Path(out), store, id)
        return run

    shown: set[str] = set()
    with resumable(steps, id):
        run = advance(wait=False)
        run = attend(run, advance, steps, shown, is_plain=as_json, by=by, groups=groups, wait=wait)
    say(*report(run, steps, shown))
    exit_as(run, print_json)


def _no_model(prompt: Prompt) -> Reply:
    """A resume needs no model, unless a draft is due."""
    raise ModelError(_NO_MODEL)


def _save(path: Path, store: str | None, run_id: str) -> None:
    """The plan as last proposed or approved, with its inputs as defaults."""
    with borrowed(store) as opened:
        handover = Handover(opened, run_id)
        if (shown := handover.outlived_approval()) is None:
            planning = Runs(opened).get(handover.planning_id)
            is_bad_edit = any(request.failure for request in planning.requests)
            if is_bad_edit or planning.tasks[APPROVE].status not in ("waiting", "completed"):
                return
            shown = planning.tasks[APPROVE].input["parameters"]
    defaults = {name: {"default": value} for name, value in shown["inputs"].items()}
    document = shown["document"] | {"inputs": {"type": "object", "properties": defaults}}
    try:
        path.write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n", "utf-8")
    except OSError as error:
        raise InputError(
            f"cannot write --out {path}: {error.strerror}; go on with --run-id {run_id}"
        ) from None

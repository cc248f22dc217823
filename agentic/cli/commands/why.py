"""`agentic why`."""

from dataclasses import asdict

import click

from agentic.cli import options, views
from agentic.cli.output import indented, say, say_json, table
from agentic.errors import InputError
from agentic.journal.result import RunResult
from agentic.observers.inside import state_of
from agentic.operations.runs import Runs
from agentic.reading import story
from agentic.reading.explanation import explain
from agentic.text import count, suggest


@click.command()
@options.run_argument
@options.task_argument
@click.option("--all", "is_whole", is_flag=True, help="List every record that led to it.")
@options.store_option
@options.json_option
def why(run_id: str, task_id: str | None, is_whole: bool, store: str | None, as_json: bool) -> None:
    """Explain why a task ran, waits, failed or was skipped.

    Without TASK, it explains the one that failed, or else the one that waits.

    \b
    $ agentic why refund-A-17 pay
    """
    opened = options.existing_store(store)
    task_id = _task_in_question(Runs(opened).get(run_id)) if task_id is None else task_id
    if as_json:
        records = story.oldest_first(Runs(opened).why(run_id, task_id), run_id)
        by_id = {record.id: record for record in records}
        say_json([asdict(record) | {"text": story.sentence(record, by_id)} for record in records])
        return
    told = explain(opened, run_id, task_id, whole=is_whole)
    say(told.answer, *told.details)
    if told.history:
        rest = f" ({count(told.left_out, 'record')} left out; --all tells them)"
        rows = [(views.local_time(at), id, text) for at, id, text in told.history]
        say("", "What led to it" + rest * bool(told.left_out), *indented(table(rows)))


def _task_in_question(run: RunResult) -> str:
    if (left_flow := (run._state.root.error or {}).get("task")) and run.failure:
        return str(left_flow)
    states = {id: state_of(task) for id, task in run.tasks.items()}
    for status in ("failed", "rejected", "waiting"):
        ids = [id for id, task in states.items() if task.status == status and not task.tolerated]
        if len(ids) == 1 and not run.failure:
            return ids[0]
        if ids:
            break
    if run.failure:
        raise InputError(f"no task ended run {run.run_id!r}: its flow raised {run.failure}")
    ids = ids or [id for id, task in states.items() if task.status == "failed"]
    if len(ids) == 1:
        return ids[0]
    told = "; ".join([views.headline(run), *views.standstill_lines(run)])
    raise InputError(f"{told}. Name a task: {suggest('', ids or states)}")

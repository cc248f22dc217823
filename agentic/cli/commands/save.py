"""`agentic save`."""

import shutil
from pathlib import Path

import click

from agentic.cli import completion, options, views
from agentic.cli.output import say
from agentic.errors import InputError
from agentic.files.file import File
from agentic.files.references import references_in
from agentic.operations.runs import Runs
from agentic.strict_json import format_path


@click.command()
@options.run_argument
@click.argument("task_id", metavar="TASK", shell_complete=completion.task_ids)
@click.argument("path", type=click.Path(path_type=Path))
@click.option(
    "--at", metavar="PLACE", help="Which file, if it returned several, as in pages[2].scan."
)
@options.store_option
def save(run_id: str, task_id: str, path: Path, at: str | None, store: str | None) -> None:
    """Save a file, table or array that a task returned.

    PATH must not exist yet.

    \b
    $ agentic save report-1 render report.pdf
    """
    runs = Runs(options.existing_store(store))
    task = views.task_of(runs.get(run_id), task_id)
    found = {format_path(place): each for place, each in references_in(task.output)}
    if not found:
        raise InputError(f"task {task_id!r} has returned no file")
    if at is None and len(found) == 1:
        [at] = found
    if at not in found:
        raise InputError(f"name one of its files with --at: {', '.join([*found][:20])}")
    _write(file := runs.file(found[at]), path)
    say(f"Wrote {file.size:,} bytes to {path}.")


def _write(file: File, path: Path) -> None:
    try:
        with file.open() as stream, path.open("xb") as copy:
            try:
                shutil.copyfileobj(stream, copy)
                copy.flush()
            except BaseException:
                path.unlink()
                raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose a new path") from None

"""Options that commands share."""

import getpass
import os
import re
from pathlib import Path

import click

from agentic.cli import completion
from agentic.errors import InputError
from agentic.stores import StoreProtocol, open_store
from agentic.stores.opening import DEFAULT_PATH

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}

ABOUT_TARGET = """
TARGET is the Python file or module with the flow or plan, as file.py:name or module:name if it has
several. Or it is a plan document in .json or .yaml, which needs --tasks.
"""
ABOUT_ID = "ID is a request's id, from `agentic inbox`. Its first four characters are enough."


def os_user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None


run_argument = click.argument("run_id", metavar="RUN", shell_complete=completion.run_ids)
task_argument = click.argument(
    "task_id", metavar="[TASK]", required=False, shell_complete=completion.task_ids
)
input_option = click.option(
    "--input", "pairs", metavar="KEY=VALUE", multiple=True, help="One input. May be repeated."
)
inputs_option = click.option(
    "--inputs",
    "file",
    metavar="FILE",
    help="All inputs, from a JSON or YAML file; - for JSON on stdin.",
)
wait_option = click.option(
    "--wait", is_flag=True, help="Stay while the run waits, and go on when it can."
)
resources_option = click.option(
    "--resources",
    metavar="MODULE:NAME",
    help="A dict for Context.resources, or an async context manager of one.",
)
store_option = click.option(
    "--store",
    metavar="PATH|URL",
    help="Where runs are kept. Default: $AGENTIC_STORE, else .agentic/agentic.db.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
budget_option = click.option(
    "--budget",
    metavar="NAME=LIMIT",
    multiple=True,
    help="Ask before starting more once this much is spent, as in usd=2.",
)
label_option = click.option(
    "--label",
    "labels",
    metavar="NAME=TEXT",
    multiple=True,
    help="A label to find the run by. May be repeated.",
)
deadline_option = click.option(
    "--deadline",
    metavar="AGE",
    callback=lambda ctx, option, age: None if age is None else age_in_seconds(age, "--deadline"),
    help="Cancel the run once it is this old, as in 90m.",
)
by_option = click.option(
    "--by",
    metavar="NAME",
    default=os_user,
    help="Your name, which is stored. Default: the OS user.",
)
group_option = click.option(
    "--group",
    "groups",
    metavar="NAME",
    multiple=True,
    help="A group that --by is in. May be repeated.",
)
tasks_option = click.option(
    "--tasks", metavar="MODULE", help="The module or file.py with a plan document's tasks."
)
note_option = click.option("--note", metavar="TEXT", help="The reason, which is stored.")
set_option = click.option(
    "--set",
    "edits",
    metavar="KEY=VALUE",
    multiple=True,
    help="Change a parameter first. May be repeated.",
)


class TakesValue(click.Command):
    """For a command with a VALUE argument, where `-5` is a number and not an option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.ignore_unknown_options = any(re.fullmatch(r"-\d[\d.eE+-]*", arg) for arg in args)
        return super().parse_args(ctx, args)


def age_in_seconds(age: str, option: str) -> float:
    if not (match := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)([smhdw]?)", age)):
        raise InputError(f"{age!r} is no age; write it as in 45s, 90m, 12h, 30d or 2w")
    if float(match[1]) and not match[2]:
        raise InputError(
            f"{option} {age} has no unit, so nothing was done; write {age}d for days, "
            f"{age}h for hours or {age}s for seconds"
        )
    return float(match[1]) * _SECONDS[match[2]]


def existing_store(store: str | None) -> StoreProtocol:
    """Never creates one. It is closed when the command ends."""
    opened = open_store(store, create=False)
    click.get_current_context().call_on_close(opened.close)
    return opened


def is_named(store: str | None) -> bool:
    return bool(store or os.environ.get("AGENTIC_STORE"))


def store_to_list(store: str | None) -> StoreProtocol | None:
    """None where nothing has run yet, unless the user named the store."""
    return None if store is None and _is_default_missing() else existing_store(store)


def _is_default_missing() -> bool:
    location = os.environ.get("AGENTIC_STORE") or DEFAULT_PATH
    return "://" not in location and not os.path.lexists(Path(location).expanduser())

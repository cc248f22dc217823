"""The options that pick runs, and the labels and times that they are written with."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

import click

from agentic.cli.options import age_in_seconds
from agentic.errors import InputError
from agentic.journal.terms import labels_from

_OPTIONS = (
    click.option("--plan", metavar="NAME", help="Only this plan's runs."),
    click.option(
        "--label", "labels", metavar="NAME=TEXT", multiple=True, help="Only those with this label."
    ),
    click.option(
        "--since",
        metavar="TIME",
        help="Only those created since then: an age such as 12h, or a time with its zone.",
    ),
    click.option("--until", metavar="TIME", help="Only those created before then."),
    click.option("--search", metavar="TEXT", help="Only those whose id starts with this."),
)


def run_filters(command: Callable[..., None]) -> Callable[..., None]:
    for decorate in reversed(_OPTIONS):
        command = decorate(command)
    return command


def wanted(filters: dict[str, Any]) -> dict[str, Any]:
    """As `Runs.list` takes them."""
    times = {name: moment(filters[name], f"--{name}") for name in ("since", "until")}
    return filters | times | {"labels": labels_from(filters["labels"])}


def moment(text: str | None, option: str) -> datetime | float | None:
    """A time, or a length of time in seconds."""
    if text is None or "-" not in text:
        return None if text is None else age_in_seconds(text, option)
    with suppress(ValueError):
        if (time := datetime.fromisoformat(text)).tzinfo is not None:
            return time
    raise InputError(
        f"{option} takes a length such as 90m, or a time with its zone such as "
        f"2027-03-28T09:00+02:00, not {text!r}"
    )

"""`agentic schedules`."""

import click

from agentic.cli import options
from agentic.cli.output import indented, say, say_json, table
from agentic.operations.schedules.managing import Schedules, Skip, StoredSchedule, in_words

_SKIPS_IN_LIST = 3


@click.command()
@click.argument("action", type=click.Choice(["show", "pause", "resume", "remove"]), required=False)
@click.argument("name", required=False)
@options.by_option
@click.option("--note", metavar="TEXT", help="Why it is paused.")
@options.store_option
@options.json_option
def schedules(
    action: str | None,
    name: str | None,
    by: str | None,
    note: str | None,
    store: str | None,
    as_json: bool,
) -> None:
    """List the schedules, or pause, resume or remove one.

    Alone, it lists each with its next, last and skipped times.

    \b
    $ agentic schedules pause nightly --note 'Moving the database'
    """
    if action is None:
        opened = options.store_to_list(store)
        found = [] if opened is None else Schedules(opened).list()
        say_json([each.to_dict() for each in found]) if as_json else say(*_listing(found))
        return
    if name is None:
        raise click.UsageError(f"name the schedule, as in `agentic schedules {action} nightly`")
    stored = Schedules(options.existing_store(store))
    if action == "remove":
        stored.remove(name)
        say_json({"removed": name}) if as_json else say(f"Removed the schedule {name}.")
        return
    if action == "pause":
        one = stored.pause(name, by=by, note=note)
    else:
        one = stored.resume(name) if action == "resume" else stored.get(name)
    say_json(one.to_dict()) if as_json else say(*_details(one, is_resumed=action == "resume"))


def _listing(found: list[StoredSchedule]) -> list[str]:
    if not found:
        return ["There are no schedules. A worker stores those of its plans when it starts."]
    rows = [
        (
            *(each.name, each.plan, each.cron, each.tz, each.status),
            in_words(each.next_times[0]) if each.next_times and each.status != "paused" else "-",
            _last(each),
        )
        for each in found
    ]
    lines = table([("NAME", "PLAN", "CRON", "ZONE", "STATUS", "NEXT", "LAST"), *rows])
    for each in found:
        if more := [*filter(None, [each.note]), *map(_skipped, each.skipped[-_SKIPS_IN_LIST:])]:
            lines += ["", f"{each.name}:", *indented(more)]
    return lines


def _details(one: StoredSchedule, is_resumed: bool) -> list[str]:
    state = one.note if one.status == "paused" else ": ".join(filter(None, [one.status, one.note]))
    if is_resumed and one.status == "overdue":
        state = f"resumed, and a worker will catch up as missed={one.missed} says"
    return [
        f"Schedule {one.name} of plan {one.plan} is {state}.",
        *indented(
            [
                f"{one.cron} in {one.tz}, missed={one.missed}, overlap={one.overlap}",
                f"Last: {_last(one)}",
                *(f"Next: {in_words(time)}" for time in one.next_times if one.status != "paused"),
                *map(_skipped, one.skipped),
            ]
        ),
    ]


def _last(one: StoredSchedule) -> str:
    return f"{in_words(one.last)}, {one.last_status or 'pruned'}" if one.last else "-"


def _skipped(skip: Skip) -> str:
    if skip.count == 1:
        return f"Skipped {in_words(skip.first)}: {skip.reason}"
    span = f"{in_words(skip.first)} to {in_words(skip.last)}"
    return f"Skipped {skip.how_many} times, {span}: {skip.reason}"

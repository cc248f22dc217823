"""`Schedule`: when a plan runs by itself, as the code says it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import islice
from typing import Any, Literal, get_args

from agentic import strict_json
from agentic.arguments import is_count, is_name, signature_of
from agentic.clock import Clock, as_datetime
from agentic.errors import InputError, PlanError
from agentic.inputs.hints import to_json
from agentic.plans.cron import Cron
from agentic.plans.plan import SubmitOptions
from agentic.text import suggest

Missed = Literal["latest", "all", "none"]
Overlap = Literal["skip", "queue", "allow"]

_INSTANT = "@%Y-%m-%dT%H:%MZ"
# A run id has 200 characters at most.
_LONGEST_NAME = 200 - len("@2027-03-28T01:00Z")
_NOT_OPTIONS = {
    "run_id": "its runs' ids are its name and their due times",
    "store": "it is in the store of the worker that fires it",
    "connection": "a worker fires it, outside your transactions",
}
_OPTIONS = [option for option in SubmitOptions.__annotations__ if option not in _NOT_OPTIONS]


def run_id_of(name: str, due_ms: int) -> str:
    return name + as_datetime(due_ms).strftime(_INSTANT)


def is_run_of(name: str, run_id: str) -> bool:
    return len(run_id) == len(run_id_of(name, 0)) and run_id.startswith(f"{name}@")


class Schedule:
    """What `plan.schedule` gives."""

    def __init__(
        self,
        name: str,
        cron: Cron,
        inputs: Mapping[str, Any] | Callable[[datetime], Any] | None,
        missed: Missed,
        overlap: Overlap,
        options: dict[str, Any],
    ) -> None:
        if not is_name(name, _LONGEST_NAME):
            raise PlanError(
                f'a schedule\'s name has 1 to {_LONGEST_NAME} printable characters: name="nightly"'
            )
        _check_choice("missed", missed, get_args(Missed))
        _check_choice("overlap", overlap, get_args(Overlap))
        for option in options:
            if option in _NOT_OPTIONS:
                raise PlanError(f"a schedule takes no {option}: {_NOT_OPTIONS[option]}")
            if option not in _OPTIONS:
                known = ["tz", "inputs", "name", "missed", "overlap", *_OPTIONS]
                raise PlanError(f"a schedule has no option {option!r}; {suggest(option, known)}")
        if callable(inputs):
            _check_takes_due(inputs)
        cron.require_fires(Clock().now_ms())
        self.name = name
        self.cron = cron
        self.inputs = inputs
        self.missed = missed
        self.overlap = overlap
        self.options = options
        # Now, since a deploy may change the file under a worker.
        self._source = _source_of(inputs) if callable(inputs) else None

    def __repr__(self) -> str:
        return f"<Schedule {self.name!r}: {self.cron.expression} {self.cron.tz}>"

    def next_times(self, count: int = 5, after: datetime | None = None) -> list[datetime]:
        """The due times that follow `after`, or now, in the schedule's zone."""
        after = datetime.now(UTC) if after is None else after
        if not is_count(count) or not isinstance(after, datetime) or after.utcoffset() is None:
            raise InputError("next_times takes a count from 1, and a datetime with a time zone")
        times = islice(self.cron.after(int(after.timestamp() * 1000)), count)
        return list(map(self.cron.local, times))

    @cached_property
    def definition(self) -> dict[str, Any]:
        """Equal in two workers that agree about it. It holds none of the inputs' values."""
        given = {"inputs": self._source or self.inputs, **self.options}
        return {
            "cron": self.cron.expression,
            "tz": self.cron.tz,
            "missed": self.missed,
            "overlap": self.overlap,
            "digest": strict_json.digest(to_json(given, what="a schedule's inputs and options")),
        }


def _check_choice(option: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise PlanError(f"{option} cannot be {value!r}; {suggest(str(value), choices)}")


def _check_takes_due(inputs: Callable[..., Any]) -> None:
    try:
        signature_of(inputs).bind(None)
    except (TypeError, ValueError):
        raise PlanError(
            "a schedule's inputs function takes one argument, the due time, as in "
            'inputs=lambda due: {"day": due.date().isoformat()}'
        ) from None


def _source_of(inputs: Callable[..., Any]) -> str:
    while isinstance(inputs, partial):
        inputs = inputs.func
    try:
        return inspect.getsource(inputs)
    except (OSError, TypeError):
        return getattr(inputs, "__qualname__", type(inputs).__qualname__)

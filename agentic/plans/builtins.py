"""Steps that the engine carries out itself: questions, timers, outside events and choices."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from agentic.errors import PlanError
from agentic.inputs.references import Reference
from agentic.inputs.typed_validator import validator_for
from agentic.inputs.validator import InputValidator
from agentic.tasks.definition import AnyDefinition, as_definition
from agentic.tasks.options import check_expires, is_seconds

# The parameter that carries a built-in step's own argument, which may be a reference.
SUBJECT = "$subject"
LONGEST_NAME = 200


@dataclass(frozen=True, eq=False)
class Builtin:
    subject: Any
    on_failure: str = "fail"
    # Names the class of step that carries it out.
    kind: str = field(kw_only=True)

    def __post_init__(self) -> None:
        if self.on_failure not in ("fail", "continue"):
            raise PlanError(f'on_failure must be "fail" or "continue", not {self.on_failure!r}')


@dataclass(frozen=True, eq=False)
class Ask(Builtin):
    kind: str = field(default="ask", kw_only=True)
    validator: InputValidator | None = None
    expires: float | None = None


@dataclass(frozen=True, eq=False)
class Sleep(Builtin):
    kind: str = field(default="sleep", kw_only=True)


@dataclass(frozen=True, eq=False)
class WaitFor(Builtin):
    kind: str = field(default="wait_for", kw_only=True)
    validator: InputValidator | None = None
    expires: float | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Choose(Builtin):
    kind: str = "choose"
    tools: dict[str, AnyDefinition]


def _validator(schema: Any) -> InputValidator | None:
    return None if schema is None else validator_for(schema)


def is_event_name(name: Any) -> bool:
    return isinstance(name, str) and 0 < len(name) <= LONGEST_NAME and name.isprintable()


def ask(question: str | Reference, schema: Any = None, expires: float | None = None) -> Ask:
    """A step whose output is a person's answer. Its parameters are shown with the question."""
    if not isinstance(question, str | Reference):
        raise PlanError('ask takes the question as text, as in ask("Ship it?", schema=bool)')
    check_expires(expires)
    return Ask(question, validator=_validator(schema), expires=expires)


def sleep(seconds: float | Reference) -> Sleep:
    """A stored timer. The run waits with no process."""
    if not isinstance(seconds, Reference) and not is_seconds(seconds):
        raise PlanError(f"sleep takes a number of seconds, 0 or more, not {seconds!r}")
    return Sleep(seconds)


def wait_for(
    name: str | Reference,
    schema: Any = None,
    expires: float | None = None,
    *,
    on_failure: str = "fail",
) -> WaitFor:
    """A step whose output is the value of the next `Runs.send(run_id, name, value)`."""
    if not isinstance(name, Reference) and not is_event_name(name):
        raise PlanError(f"wait_for takes a name of 1 to {LONGEST_NAME} printable characters")
    check_expires(expires)
    return WaitFor(name, on_failure, _validator(schema), expires)


def choose(
    name: Reference, tools: Mapping[str, Callable[..., Any]], *, on_failure: str = "fail"
) -> Choose:
    """Runs the task that `name` picks, with the step's `arguments=`, under its own options.

    `on_failure` is for a name that picks nothing.
    """
    if not isinstance(tools, Mapping) or not tools or not all(isinstance(k, str) for k in tools):
        raise PlanError('choose takes tasks by name, as in choose(ref, {"search": search})')
    return Choose(name, on_failure, tools={key: as_definition(fn) for key, fn in tools.items()})

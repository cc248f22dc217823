"""Steps that the engine carries out itself: questions, timers, outside events and choices."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from agentic.arguments import LONGEST_NAME, is_name
from agentic.durations import Seconds, as_seconds, is_seconds
from agentic.errors import InputError, PlanError
from agentic.inputs.hints import to_json
from agentic.inputs.references import Reference, has_placeholder
from agentic.inputs.typed_validator import validator_for
from agentic.inputs.validator import InputValidator
from agentic.tasks.approval import checked_expires
from agentic.tasks.asking import Given, Names, check_options
from agentic.tasks.definition import AnyDefinition, as_definition

# The parameter that carries a built-in step's own argument, which may be a reference.
SUBJECT = "$subject"
# Likewise, with its name after this, an option of `ask` that holds a reference.
OPTION = "$"

_NO_DEFAULT: Any = object()


@dataclass(frozen=True, eq=False)
class Builtin:
    subject: Any
    on_failure: str = "fail"
    # Names the class of step that carries it out.
    kind: str = field(kw_only=True)

    def __post_init__(self) -> None:
        if self.on_failure not in ("fail", "continue"):
            raise PlanError(f'on_failure must be "fail" or "continue", not {self.on_failure!r}')

    @property
    def arguments(self) -> dict[str, Any]:
        """What its step resolves beside the parameters."""
        return {SUBJECT: self.subject}


@dataclass(frozen=True, eq=False)
class Ask(Builtin):
    kind: str = field(default="ask", kw_only=True)
    validator: InputValidator | None = None
    expires: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> dict[str, Any]:
        later = {OPTION + k: v for k, v in self.options.items() if has_placeholder(v)}
        return {**super().arguments, **later}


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


def ask(
    question: str | Reference,
    schema: Any = None,
    expires: Seconds | None = None,
    *,
    to: Given[Names] | Reference = None,
    not_by: Given[Names] | Reference = None,
    remind: Given[Seconds] | Reference = None,
    escalate_after: Given[Seconds] | Reference = None,
    escalate_to: Given[Names] | Reference = None,
    default: Any = _NO_DEFAULT,
    suggest: Any = None,
) -> Ask:
    """A step whose output is a person's answer. Its parameters are shown with the question.

    Each keyword takes a value, a reference, or a function of those parameters.
    """
    if not isinstance(question, str | Reference):
        raise PlanError('ask takes the question as text, as in ask("Ship it?", schema=bool)')
    seconds, validator = checked_expires(expires), _validator(schema)
    given = {"to": to, "not_by": not_by, "remind": remind, "suggest": suggest}
    given |= {"escalate_after": escalate_after, "escalate_to": escalate_to}
    options = {name: value for name, value in given.items() if value is not None}
    if default is not _NO_DEFAULT:
        if seconds is None:
            raise PlanError("default needs expires=, the time after which it is the answer")
        options["default"] = default
    check_options(options, _is_known_later)
    try:
        for name in options.keys() & {"default", "suggest"}:
            if not _is_known_later(options[name]):
                options[name] = to_json(options[name], what=name)
                if name == "default" and validator is not None:
                    validator.accept(options[name], what="the default")
    except InputError as error:
        raise PlanError(error.summary, error.problems) from None
    return Ask(question, validator=validator, expires=seconds, options=options)


def _is_known_later(value: Any) -> bool:
    return callable(value) or has_placeholder(value)


def sleep(seconds: Seconds | Reference) -> Sleep:
    """A stored timer. The run waits with no process."""
    seconds = as_seconds(seconds)
    if not isinstance(seconds, Reference) and not is_seconds(seconds):
        raise PlanError(f"sleep takes a number of seconds, 0 or more, not {seconds!r}")
    return Sleep(seconds)


def wait_for(
    name: str | Reference,
    schema: Any = None,
    expires: Seconds | None = None,
    *,
    on_failure: str = "fail",
) -> WaitFor:
    """A step whose output is the value of the next `Runs.send(run_id, name, value)`."""
    if not isinstance(name, Reference) and not is_name(name):
        raise PlanError(f"wait_for takes a name of 1 to {LONGEST_NAME} printable characters")
    return WaitFor(name, on_failure, _validator(schema), checked_expires(expires))


def choose(
    name: Reference, tools: Mapping[str, Callable[..., Any]], *, on_failure: str = "fail"
) -> Choose:
    """Runs the task that `name` picks, with the step's `arguments=`, under its own options.

    `on_failure` is for a name that picks nothing.
    """
    if not isinstance(tools, Mapping) or not tools or not all(isinstance(k, str) for k in tools):
        raise PlanError('choose takes tasks by name, as in choose(ref, {"search": search})')
    return Choose(name, on_failure, tools={key: as_definition(fn) for key, fn in tools.items()})

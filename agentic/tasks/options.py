"""The options of `@task`, checked as they are given."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from agentic.arguments import is_count
from agentic.durations import Seconds, as_seconds, is_seconds
from agentic.errors import PlanError, Problem
from agentic.tasks.approval import Approval
from agentic.text import suggest

if TYPE_CHECKING:
    from tenacity import RetryCallState, retry_base

PRIORITIES = ("high", "normal", "low")
# A tag is a field of the action that the kernel checks, beside these.
RESERVED_TAGS = frozenset({"type", "requires_beliefs"})


_OfParameters = Callable[[dict[str, Any]], Any]
_TaskRule = Callable[[dict[str, Any], dict[str, Any]], Any]
# Not `Collection[str]`, which a lone string would pass for.
_Names = list[str] | tuple[str, ...] | set[str] | frozenset[str]


class TaskOptions(TypedDict, total=False):
    """The options of `@task` and `with_options`. None stands for the default."""

    input_schema: Any
    """A JSON Schema or a type for the parameters, in place of the hints."""
    output_schema: Any
    """A JSON Schema or a type for the output, in place of the hint."""
    retries: int | None
    """Further attempts. Default: 0. A restart keeps the count. Bad input is never retried."""
    retry_wait: Seconds | Callable[[RetryCallState], float] | None
    """Seconds, or a tenacity wait, which may read `attempt_number` and `outcome` but no time.

    Default: 0.25 s, doubling up to 60 s, plus up to 0.25 s of jitter.
    """
    retry_on: type[BaseException] | Collection[type[BaseException]] | retry_base | None
    """The error types to retry, or a sync tenacity predicate on errors.

    Default: any `Exception`. A `once` task must name them.
    """
    timeout: Seconds | None
    """Fails the attempt with `TimeoutError`, and discards a late result."""
    token_limit: int | None
    """Fails an attempt that spends more tokens."""
    required_outputs: _Names | None
    """Keys that the output must have."""
    priority: Literal["high", "normal", "low"] | None
    """Among the tasks that are ready, `high` starts first and `low` last."""
    verify: Callable[[Any], Any] | Collection[Callable[[Any], Any]] | None
    """Checks of the output. Each returns True, False or a `VerificationResult`.

    Raising, or any other answer, fails the attempt.
    """
    fallback: Callable[..., Any] | None
    """Called once, with the same parameters, after the last attempt. Its output is checked too."""
    undo: Callable[..., Any] | None
    """Takes the effect back if the run ends failed, rejected or cancelled."""
    on_failure: Literal["fail", "continue", "ask"] | None
    """With nothing left to try: `fail` the run (default), `continue` it, or `ask` a person."""
    once: bool | None
    """It never starts twice without a person's word."""
    approval: bool | Approval | _OfParameters | None
    """A person approves the start: always, or if a predicate holds. Implies `once`."""
    concurrency: int | None
    """The most tasks of this step at once, within one run."""
    rate: float | None
    """The most starts of this step per second, within one run."""
    context: _Names | None
    """The keys of `user_context` that the task sees. Default: all."""
    tags: _Names | None
    """Names by which a hold or a quota keeps it from starting."""
    ttl: Seconds | None
    """After this long, its output is produced again before a `once` task below it starts."""
    cache: Seconds | None
    """How long other runs reuse its output."""
    rules: _TaskRule | Collection[_TaskRule] | None
    """Functions that accept or refuse the parameters, and also see the context."""
    requires_beliefs: _Names | _OfParameters | None
    """The beliefs that the kernel must find before it starts."""
    requires_prediction: bool | str | _OfParameters | None
    """The kernel must find a prediction for it, and no negative one."""
    version: int | None
    """The version of its parameters, from 1."""
    upgrade: Callable[[dict[str, Any], int], Any] | None
    """`upgrade(parameters, version)` gives the parameters for the next version."""


@dataclass(frozen=True, slots=True)
class Options:
    input_schema: Any = None
    output_schema: Any = None
    retries: int = 0
    retry_wait: Any = None
    retry_on: Any = None
    timeout: float | None = None
    token_limit: int | None = None
    required_outputs: tuple[str, ...] = ()
    priority: str = "normal"
    verify: tuple[Callable[[Any], Any], ...] = ()
    fallback: Callable[..., Any] | None = None
    undo: Callable[..., Any] | None = None
    on_failure: str = "fail"
    once: bool = False
    approval: Approval | None = None
    concurrency: int | None = None
    rate: float | None = None
    context: tuple[str, ...] | None = None
    tags: tuple[str, ...] = ()
    ttl: float | None = None
    cache: float | None = None
    rules: tuple[Callable[[dict[str, Any], dict[str, Any]], Any], ...] = ()
    requires_beliefs: tuple[str, ...] | Callable[[dict[str, Any]], Any] = ()
    requires_prediction: bool | str | Callable[[dict[str, Any]], Any] = False
    version: int = 1
    upgrade: Callable[[dict[str, Any], int], Any] | None = None

    @classmethod
    def of(cls, name: str, given: Mapping[str, Any]) -> Options:
        known = [field.name for field in fields(cls)]
        values = {key: _tidy(key, value) for key, value in given.items() if value is not None}
        problems = [
            Problem(key, f"there is no such option; {suggest(key, known)}")
            for key in given
            if key not in known
        ] + [
            Problem(key, f"must be {_RULES[key][1]}, not {given[key]!r}")
            for key, value in values.items()
            if key in _RULES and not _RULES[key][0](value)
        ]
        if not problems:
            if values.get("approval"):
                values["once"] = True
            options = cls(**values)
            problems = options._contradictions()
        if problems:
            raise PlanError(f"task {name!r} has bad options", problems)
        return options

    def _contradictions(self) -> list[Problem]:
        problems = []
        if self.once and (self.retries or self.fallback) and self.retry_on is None:
            problems.append(
                Problem(
                    "retry_on",
                    "a task with once or approval may repeat only after errors that mean nothing "
                    "happened; name them, as in retry_on=ConnectionRefusedError",
                )
            )
        if self.once and self.ttl is not None:
            problems.append(
                Problem("ttl", "a once task never runs again; put ttl on the task that reads")
            )
        elif self.undo is not None and self.ttl is not None:
            problems.append(
                Problem("ttl", "a task with undo is not refreshed; put ttl on the task that reads")
            )
        if self.cache is not None and (self.has_effect or self.ttl is not None):
            why = "must take effect" if self.has_effect else "must read afresh"
            other = next(
                name for name in ("approval", "once", "undo", "ttl") if getattr(self, name)
            )
            problems.append(Problem("cache", f"a task with {other} {why}; remove one of the two"))
        return problems

    @property
    def has_effect(self) -> bool:
        return self.once or self.undo is not None

    def summary(self) -> dict[str, Any]:
        """What is stored, so that the envelope can be read without the code."""
        summary = {
            "timeout": self.timeout,
            "token_limit": self.token_limit,
            "required_outputs": list(self.required_outputs) or None,
            "priority": None if self.priority == "normal" else self.priority,
            "context": None if self.context is None else list(self.context),
            "tags": list(self.tags) or None,
            "version": None if self.version == 1 else self.version,
            "undo": None if self.undo is None else True,
        }
        return {key: value for key, value in summary.items() if value is not None}


def _tidy(key: str, value: Any) -> Any:
    if key == "approval":
        if isinstance(value, bool):
            return Approval() if value else None
        return Approval(when=value) if callable(value) else value
    if key in ("timeout", "ttl", "retry_wait", "cache"):
        return as_seconds(value)
    if key in ("verify", "rules") and callable(value):
        return (value,)
    if key in (
        "verify",
        "rules",
        "retry_on",
        "required_outputs",
        "context",
        "tags",
        "requires_beliefs",
    ):
        return tuple(value) if isinstance(value, list | set | frozenset) else value
    return value


def is_names(value: Any) -> bool:
    return isinstance(value, tuple) and all(isinstance(item, str) and item for item in value)


def _is_sync(value: Any) -> bool:
    return callable(value) and not iscoroutinefunction(value)


def _is_retry_on(value: Any) -> bool:
    if isinstance(value, type | tuple):
        types = value if isinstance(value, tuple) else (value,)
        return bool(types) and all(
            isinstance(item, type) and issubclass(item, BaseException) for item in types
        )
    import tenacity

    if isinstance(value, tenacity.retry_any | tenacity.retry_all):
        return all(map(_is_retry_on, value.retries))
    # Only errors are put to it, and a coroutine would count as a yes for every one.
    is_for_results = isinstance(value, tenacity.retry_if_result | tenacity.retry_if_not_result)
    is_predicate = isinstance(value, tenacity.retry_base) and not is_for_results
    parts = value.__call__ if is_predicate else None, getattr(value, "predicate", None)
    return is_predicate and not any(map(iscoroutinefunction, parts))


_Rule = tuple[Callable[[Any], Any], str]
_POSITIVE: _Rule = (lambda value: is_seconds(value) and value > 0, "a number above 0")
_COUNT: _Rule = (is_count, "a whole number, 1 or more")
_NAMES: _Rule = (is_names, 'a list of names, such as ["a", "b"]')
_RULES: dict[str, _Rule] = {
    "retries": (lambda value: is_count(value, 0), "a whole number, 0 or more"),
    "retry_wait": (lambda v: is_seconds(v) or callable(v), "seconds, or a tenacity wait"),
    "retry_on": (
        _is_retry_on,
        "exception types, or a sync predicate of tenacity's on errors (for results, see verify)",
    ),
    "timeout": _POSITIVE,
    "token_limit": _COUNT,
    "required_outputs": _NAMES,
    "priority": (lambda value: value in PRIORITIES, '"low", "normal" or "high"'),
    "verify": (lambda v: isinstance(v, tuple) and all(map(callable, v)), "a function, or a list"),
    "fallback": (callable, "a function that takes the same parameters"),
    "undo": (callable, "a function that takes output, and any of the task's parameters"),
    "on_failure": (lambda v: v in ("fail", "continue", "ask"), '"fail", "continue" or "ask"'),
    "once": (lambda value: isinstance(value, bool), "True or False"),
    "approval": (lambda v: isinstance(v, Approval | None), "True, a function or Approval(...)"),
    "concurrency": _COUNT,
    "rate": _POSITIVE,
    "context": _NAMES,
    "tags": (
        lambda value: is_names(value) and RESERVED_TAGS.isdisjoint(value),
        'a list of names other than "type" and "requires_beliefs", such as ["payments"]',
    ),
    "ttl": _POSITIVE,
    "cache": (_POSITIVE[0], "how long to reuse an output: seconds above 0, or a timedelta"),
    "rules": (
        lambda v: isinstance(v, tuple) and all(map(_is_sync, v)),
        "a sync function of the parameters and the context, or a list",
    ),
    "requires_beliefs": (
        lambda value: is_names(value) or _is_sync(value),
        "a list of beliefs' kinds, or a sync function of the parameters that gives one",
    ),
    "requires_prediction": (
        lambda value: isinstance(value, bool) or is_names((value,)) or _is_sync(value),
        "True, the action type that predictions name, or a sync function that gives it",
    ),
    "version": _COUNT,
    "upgrade": (callable, "a function of the old parameters and their version"),
}

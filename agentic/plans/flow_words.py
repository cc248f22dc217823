"""`flow`: the decorator, and all that a flow can do besides calling tasks."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Coroutine, Iterable, Mapping
from datetime import datetime
from typing import Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, Unpack, overload

from agentic import strict_json
from agentic.arguments import is_name
from agentic.clock import as_datetime
from agentic.durations import Seconds
from agentic.errors import InputError, PlanError
from agentic.inputs.typed_validator import TypedValidator
from agentic.plans import builtins
from agentic.plans.flow import Flow
from agentic.plans.plan import Plan
from agentic.plans.step import Step
from agentic.tasks.asking import Given, Names
from agentic.tasks.calls import Call, Wanted, dump_arguments
from agentic.tasks.definition import as_definition
from agentic.tasks.guards import require_flow
from agentic.text import suggest

P = ParamSpec("P")
R = TypeVar("R")

_NO_PLAN = Plan("flow")


class FlowOptions(TypedDict, total=False):
    """The options of `@flow`."""

    name: str
    """The name that its runs are stored under. Default: the function's."""
    goal: str
    """What it is for, in words."""
    observers: Iterable[Any]
    """The observers of each of its runs."""
    escalate: Iterable[str | type[BaseException]]
    """The error classes, or their names, that open a `failure` request."""
    version: int
    """The version of its inputs, from 1."""
    upgrade: Callable[[dict[str, Any], int], Any]
    """`upgrade(inputs, version)` gives the inputs for the next version."""


class AskOptions(TypedDict, total=False):
    """The options of `flow.ask`."""

    show: Mapping[str, Any] | None
    """Values to show with the question."""
    to: Given[Names]
    """The names and groups that alone may answer. Default: anyone."""
    not_by: Given[Names]
    """The names and groups that may not answer."""
    remind: Given[Seconds]
    """The time between reminders."""
    escalate_after: Given[Seconds]
    """The time after which `escalate_to` may answer too."""
    escalate_to: Given[Names]
    """The names and groups that the question escalates to."""
    default: Any
    """The answer if the question expires."""
    suggest: Any
    """A value that fills the form. It answers nothing."""


class _Callable(Generic[P]):
    """Called, it waits for its result. `.start` gives a `Call` instead."""

    def __init__(self, wanted: Callable[P, Wanted]) -> None:
        self._wanted = wanted
        self._name = f"flow.{wanted.__name__.lstrip('_')}"
        self.__doc__ = wanted.__doc__

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return require_flow(self._name).call(self._wanted(*args, **kwargs))

    def start(self, /, *args: P.args, **kwargs: P.kwargs) -> Call[Any]:
        return require_flow(self._name).start(self._wanted(*args, **kwargs))


def _step(name: str, fn: Callable[..., Any], /, **parameters: Any) -> Wanted:
    """Any function, task or closure as a task of that name."""
    if not is_name(name):
        raise PlanError('flow.step takes a name first, as in flow.step("fetch", fetch, id=7)')
    wanted = (fn._wanted if isinstance(fn, Flow) else as_definition(fn).wanted)((), parameters)
    wanted.name = name
    return wanted


def _ask(
    question: str,
    schema: Any = None,
    expires: Seconds | None = None,
    **options: Unpack[AskOptions],
) -> Wanted:
    """A person's answer. `show` is shown with the question."""
    if unknown := options.keys() - (known := AskOptions.__annotations__):
        raise PlanError(f"flow.ask has no option {min(unknown)!r}; {suggest(min(unknown), known)}")
    rest: dict[str, Any] = dict(options)
    if not isinstance(show := rest.pop("show", None), Mapping | None):
        raise PlanError('show takes a dict, as in show={"order": order_id}')
    return _built_in(builtins.ask(question, schema, expires, **rest), show or {})


def _sleep(seconds: Seconds) -> Wanted:
    """A stored timer. The run waits with no process."""
    return _built_in(builtins.sleep(seconds), {})


def _wait_for(
    name: str,
    schema: Any = None,
    expires: Seconds | None = None,
    *,
    on_failure: Literal["fail", "continue"] = "fail",
) -> Wanted:
    """The value of the next `Runs.send(run_id, name, value)`."""
    return _built_in(builtins.wait_for(name, schema, expires, on_failure=on_failure), {})


def _built_in(work: builtins.Builtin, parameters: Mapping[str, Any]) -> Wanted:
    step = Step(_NO_PLAN, work.kind, work, dump_arguments(None, parameters))
    if step.problems:
        raise InputError(f"flow.{work.kind} got what cannot be stored", step.problems)
    validator = getattr(work, "validator", None)
    load = validator.codec.load if isinstance(validator, TypedValidator) else strict_json.copy
    return Wanted(work.kind, work, step.template, load, strict_json.copy)


class _Step(_Callable[...]):
    def __call__(self, name: str, fn: Callable[..., R], /, **parameters: Any) -> R:
        result: R = super().__call__(name, fn, **parameters)
        return result

    @overload
    def start(
        self, name: str, fn: Callable[..., Coroutine[Any, Any, R]], /, **parameters: Any
    ) -> Call[R]: ...
    @overload
    def start(self, name: str, fn: Callable[..., R], /, **parameters: Any) -> Call[R]: ...
    def start(self, name: str, fn: Callable[..., Any], /, **parameters: Any) -> Call[Any]:
        return super().start(name, fn, **parameters)


class _Ask(_Callable[...]):
    def __call__(
        self,
        question: str,
        schema: Any = None,
        expires: Seconds | None = None,
        **options: Unpack[AskOptions],
    ) -> Any:
        return super().__call__(question, schema, expires, **options)

    @overload
    def start(
        self,
        question: str,
        schema: type[R],
        expires: Seconds | None = None,
        **options: Unpack[AskOptions],
    ) -> Call[R]: ...
    @overload
    def start(
        self,
        question: str,
        schema: Any = None,
        expires: Seconds | None = None,
        **options: Unpack[AskOptions],
    ) -> Call[Any]: ...
    def start(self, *args: Any, **kwargs: Any) -> Call[Any]:
        return super().start(*args, **kwargs)


class FlowWords:
    """`@flow` makes a plan of a sync or async function, whose calls to tasks are its steps."""

    step = _Step(_step)
    """`flow.step(name, fn, **parameters)`: call any function as a task of that name."""
    ask = _Ask(_ask)
    """`flow.ask(question, schema=None, expires=None, **options)`: a person's answer."""
    sleep = _Callable(_sleep)
    """`flow.sleep(seconds)`: a stored timer. The run waits with no process."""
    wait_for = _Callable(_wait_for)
    """`flow.wait_for(name, schema=None, expires=None)`: the value of an outside event."""

    @overload
    def __call__(self, fn: Callable[P, R], /, **options: Unpack[FlowOptions]) -> Flow[P, R]: ...
    @overload
    def __call__(
        self, /, **options: Unpack[FlowOptions]
    ) -> Callable[[Callable[P, R]], Flow[P, R]]: ...
    def __call__(self, fn: Any = None, /, **options: Any) -> Any:
        if unknown := options.keys() - (known := FlowOptions.__annotations__):
            raise PlanError(f"a flow has no option {min(unknown)!r}; it has {', '.join(known)}")
        return (lambda fn: Flow(fn, **options)) if fn is None else Flow(fn, **options)

    def first(self, *calls: Call[Any]) -> Any:
        """The `Call` that ended first. It cancels none. An async flow awaits it."""
        if not calls or not all(isinstance(call, Call) for call in calls):
            raise PlanError("flow.first takes what .start gave: flow.first(a.start(), b.start())")
        return require_flow("flow.first").first(calls)

    def now(self) -> datetime:
        """The time in UTC, which is the same on every replay."""
        caller = require_flow("flow.now")
        return as_datetime(caller.keep("now", caller.now_ms()))

    def uuid(self) -> uuid.UUID:
        """A random UUID, which is the same on every replay."""
        return uuid.UUID(require_flow("flow.uuid").keep("uuid", str(uuid.uuid4())))

    def patched(self, name: str) -> bool:
        """False in a run that had passed this place before it was added, else True."""
        if not is_name(name):
            raise PlanError('flow.patched takes a name, as in flow.patched("ask-twice")')
        return require_flow("flow.patched").is_patched(name)


flow = FlowWords()
"""The decorator that makes a `Flow` of a function, and all that a flow can do besides calls."""

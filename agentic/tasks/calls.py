"""A call that a flow makes, as its function sees it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Protocol, TypeVar

from agentic.errors import InputError, PlanError
from agentic.inputs.references import Carry, Each, Reference, Secret, as_template, find

if TYPE_CHECKING:
    from agentic.inputs.hints import FunctionHints

R = TypeVar("R", covariant=True)


class Call(Generic[R]):
    """What `.start` gives in a flow. A sync flow takes `result()`; an async one awaits it."""

    id: str
    """The id of the call's task in the run."""

    def result(self) -> R:
        """Its output, in the hinted type. Raises `TaskFailed`, `Rejected` or `CancelledError`."""
        raise NotImplementedError

    def __await__(self) -> Generator[Any, None, R]:
        raise PlanError(f"a sync flow cannot await {self.id}; take its .result()")

    def cancel(self) -> bool:
        """End it if it waits. If it is running, it finishes, and its result is ignored."""
        raise NotImplementedError

    @property
    def parameters(self) -> dict[str, Any]:
        """Once it has ended: those that it ran with, after any edits."""
        raise NotImplementedError

    @property
    def decision(self) -> dict[str, Any] | None:
        """Once it has ended: None, or a person's `action`, `by`, `note` and `edits`."""
        raise NotImplementedError

    def __bool__(self) -> NoReturn:
        raise no_truth(self.id)


def no_truth(name: str) -> PlanError:
    return PlanError(f"the call {name} is not its result; await it, or take its .result()")


@dataclass(slots=True)
class Wanted:
    """A call that is about to be made."""

    name: str
    # A task, a plan or a built-in step.
    work: Any
    # In JSON form.
    parameters: dict[str, Any]
    load_output: Callable[[Any], Any]
    load_parameters: Callable[[Any], Any]
    # What it is matched by on replay, if not by its parameters.
    key: Any = None
    # For an agent's call to a model or a tool: its place in the conversation.
    talk: dict[str, Any] | None = None


class Caller(Protocol):
    """The running function of a flow."""

    is_async: bool

    @property
    def is_at_work(self) -> bool: ...

    def start(self, wanted: Wanted) -> Call[Any]: ...

    def call(self, wanted: Wanted) -> Any:
        """The result; in an async flow, something to await for it."""

    def first(self, calls: Sequence[Call[Any]]) -> Any: ...

    def now_ms(self) -> int: ...

    def keep(self, name: str, value: Any) -> Any:
        """The value, or on replay the one that was kept in its place."""

    def is_patched(self, name: str) -> bool: ...


def by_name(
    signature: inspect.Signature, supplied: str | None, args: Sequence[Any], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """A call's arguments as keywords. `supplied` is a parameter that the run fills."""
    if not args:
        return kwargs
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = [n for n, p in signature.parameters.items() if p.kind is kind and n != supplied]
    if len(args) > len(names):
        raise TypeError(f"it takes {len(names)} positional arguments, and got {len(args)}")
    given = dict(zip(names, args, strict=False))
    if twice := given.keys() & kwargs.keys():
        raise TypeError(f"it got two values for {min(twice)!r}")
    return given | kwargs


def dump_arguments(hints: FunctionHints | None, arguments: Mapping[str, Any]) -> dict[str, Any]:
    dumped = {}
    for name, value in arguments.items():
        found = [item for _, item in find(value, Reference | Each | Carry | Secret | Call)]
        if odd := [item for item in found if not isinstance(item, Secret)]:
            fix = "await it, or take its .result()" if isinstance(odd[0], Call) else "pass a value"
            raise InputError(f"the parameter {name!r} holds a {type(odd[0]).__name__}; {fix}")
        is_typed = hints is not None and not found
        dumped[name] = (
            hints.dump_parameter(name, value) if hints and is_typed else as_template(value, name)
        )
    return dumped

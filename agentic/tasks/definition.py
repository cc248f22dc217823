"""`@task`: a function with the rules for running it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import cached_property, partial
from types import MethodType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    TypeGuard,
    TypeVar,
    Unpack,
    overload,
)

from agentic import strict_json
from agentic.arguments import signature_of
from agentic.errors import PlanError, Problem
from agentic.inputs.references import secret_paths
from agentic.inputs.secret_places import with_hinted
from agentic.inputs.typed_validator import TypedValidator, validator_for
from agentic.inputs.validator import Check, InputValidator
from agentic.tasks.calls import Call, Wanted, by_name, dump_arguments
from agentic.tasks.function import TaskFunction, place_of
from agentic.tasks.guards import check_direct_call, current_flow, require_flow
from agentic.tasks.identity import identify, is_same
from agentic.tasks.layers import async_attribute, check_decorators, hidden_by, layers, look_like
from agentic.tasks.options import Options, TaskOptions
from agentic.text import suggest

if TYPE_CHECKING:
    from agentic.tasks.context import Context
    from agentic.tasks.retry import RetryPolicy

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)
T = TypeVar("T")


class TaskDefinition(Generic[P, R]):
    """What `@task` gives. Outside a run, calling it calls the function, with no option."""

    def __init__(self, function: TaskFunction, given: Mapping[str, Any]) -> None:
        look_like(self, function.fn)
        self.function: TaskFunction = function
        """Internal: the function with its hints."""
        self.name = function.name
        """The function's name."""
        self.options = Options.of(self.name, given)
        """Its options, with the defaults filled in."""
        self._given = dict(given)
        check_decorators(self.name, function.fn, is_once=self.options.once)
        if self.options.cache is not None and function.code_digest is None:
            raise PlanError(
                f"task {self.name!r} has cache, but is a closure, partial, bound method, callable "
                "object or wrapped function, and the key cannot see what that holds; cache a "
                "plain function, and pass it those values as parameters"
            )
        fallback = self.options.fallback
        self.fallback = None if fallback is None else self._as_fallback(as_definition(fallback))
        """Internal: the fallback with its hints."""
        self.undo = None if self.options.undo is None else self._as_undo(self.options.undo)
        """Internal: the undo, as a task."""
        self._given_validators = {
            option: self._checked(option)
            for option in ("input_schema", "output_schema")
            if given.get(option) is not None
        }

    def _as_fallback(self, other: AnyDefinition) -> TaskFunction:
        """A fallback runs under this task's options, which must not lose it a safeguard."""
        own, its = self.options, other.options
        lost = {
            "approval": its.approval and not (own.approval and own.approval.covers(its.approval)),
            "once": its.once and not own.once,
            "undo": its.undo is not None and its.undo != own.undo,
            "tags": set(its.tags) - set(own.tags),
            "requires_beliefs": its.requires_beliefs not in ((), own.requires_beliefs),
            "requires_prediction": its.requires_prediction not in (False, own.requires_prediction),
        }
        if option := next((name for name, is_lost in lost.items() if is_lost), None):
            raise PlanError(
                f"the fallback {other.name!r} would run without its {option}; give task "
                f"{self.name!r} the same {option}, or make the fallback a step that reads .outcome"
            )
        return other.function

    def _as_undo(self, fn: Callable[..., Any]) -> AnyDefinition:
        undo = as_definition(fn)
        if option := next((o for o in ("undo", "cache", "ttl") if getattr(undo.options, o)), None):
            raise PlanError(f"{undo.name!r} undoes task {self.name!r}, so it cannot have {option}")
        return undo if _is_task(fn) else undo.with_options(once=True, tags=self.options.tags)

    def _check_undo(self, undo: AnyDefinition) -> None:
        """Before the task takes effect, not when it is too late."""
        own = self.function.hints
        names = ["output", *own.names]
        missing = () if own.takes_extra else sorted(undo.function.hints.required - {*names})
        if problems := [Problem(name, suggest(name, names)) for name in missing]:
            raise PlanError(
                f"the undo {undo.name!r} needs what task {self.name!r} cannot give it; "
                "it may take output, and any of the task's parameters",
                problems,
            )

    def _checked(self, option: str) -> InputValidator:
        try:
            return validator_for(self._given[option])
        except PlanError as error:
            raise PlanError(f"task {self.name!r} has a bad {option}", error.problems) from None

    # A flow leaves out the `Context`, which types can say only of a first parameter.
    @overload
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def __call__(
        self: TaskDefinition[Concatenate[Context, Q], T], /, *args: Q.args, **kwargs: Q.kwargs
    ) -> T: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (caller := current_flow()) is not None:
            return caller.call(self.wanted(args, kwargs))
        if self.options.once or self.options.tags:
            check_direct_call(self.name, self.options, self.function.fn, args, kwargs)
        return self.fn(*args, **kwargs)

    @overload
    def start(
        self: TaskDefinition[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Call[T]: ...
    @overload
    def start(self, /, *args: P.args, **kwargs: P.kwargs) -> Call[R]: ...
    @overload
    def start(
        self: TaskDefinition[Concatenate[Context, Q], Coroutine[Any, Any, T]],
        /,
        *args: Q.args,
        **kwargs: Q.kwargs,
    ) -> Call[T]: ...
    @overload
    def start(
        self: TaskDefinition[Concatenate[Context, Q], T], /, *args: Q.args, **kwargs: Q.kwargs
    ) -> Call[T]: ...
    def start(self, /, *args: Any, **kwargs: Any) -> Call[Any]:
        """In a flow: make the call without waiting for it."""
        return require_flow(f"{self.name}.start").start(self.wanted(args, kwargs))

    def wanted(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Wanted:
        """Internal: a flow's call to it."""
        hints = self.function.hints
        try:
            arguments = by_name(self._signature, hints.context_parameter, args, kwargs)
        except TypeError as error:
            raise TypeError(f"cannot call {self.name}(): {error}") from None
        parameters = dump_arguments(hints, arguments)
        return Wanted(self.name, self, parameters, hints.load_output, self.load_parameters)

    @cached_property
    def _signature(self) -> inspect.Signature:
        return signature_of(self.function.fn)

    def load_parameters(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Internal: stored parameters, as the function's types."""
        return self.function.typed_parameters(parameters, secret_paths(parameters))

    @property
    def fn(self) -> Callable[P, R]:
        """The bare function, which no option guards."""
        return self.function.fn

    @cached_property
    def identity(self) -> str:
        """Internal: what an approval is bound to, which is the function and its fallback."""
        return "\n".join(identify(each.fn) for each in (self.function, self.fallback) if each)

    def is_called(self, identity: str) -> bool:
        """Internal: whether it calls nothing but the functions of that identity."""
        then, now = identity.split("\n"), self.identity.split("\n")
        return len(now) <= len(then) and all(map(is_same, then, now))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """It binds as its function would, and so does a fallback or an undo of the same class."""
        fn: Any = self.function.fn
        if not hasattr(type(fn), "__get__") or (bound := fn.__get__(instance, owner)) is fn:
            return self
        given, owner = self._given, owner or type(instance)
        for option in ("fallback", "undo"):
            if (other := given.get(option)) is not None and any(
                other is member for cls in owner.__mro__ for member in vars(cls).values()
            ):
                given = {**given, option: other.__get__(instance, owner)}
        return as_definition(bound).with_options(**given)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            return async_attribute(self, "task", name)

    def __reduce__(self) -> tuple[Any, ...]:
        return place_of(self) or (TaskDefinition, (self.function, self._given))

    def __repr__(self) -> str:
        return f"<task {self.name}>"

    def with_options(self, **options: Unpack[TaskOptions]) -> TaskDefinition[P, R]:
        """A copy with these options changed."""
        return TaskDefinition(self.function, {**self._given, **options})

    def with_function(self, fn: Callable[..., Any]) -> AnyDefinition:
        """Internal: a copy that calls `fn`, under its own options and those of `fn`."""
        return as_definition(fn).with_options(**self._given)

    @property
    def description(self) -> str:
        """The first line of the function's docstring."""
        fn = self.function.fn
        text = fn.__doc__ if inspect.isroutine(fn) else getattr(fn, "__dict__", {}).get("__doc__")
        return (text or "").strip().partition("\n")[0]

    @cached_property
    def input_validator(self) -> InputValidator:
        """Validates its parameters."""
        if self.undo is not None:
            self._check_undo(self.undo)
        own = self.function.hints.input_schema
        hinted = [self.fallback.hints.input_schema] if self.fallback else []
        if given := self._given_validators.get("input_schema"):
            # However loose it is, the function gets only what its hints allow.
            return _in_place_of(given, [own, *hinted], self.function.hints.violations)
        return InputValidator(with_hinted(own, hinted), trusted=True)

    @cached_property
    def output_validator(self) -> InputValidator | None:
        """Validates its output; None if nothing describes it."""
        schema = self.function.hints.output_schema
        if given := self._given_validators.get("output_schema"):
            return _in_place_of(given, [schema])
        return None if schema is None else InputValidator(schema, trusted=True)

    @property
    def input_schema(self) -> Any:
        """The JSON Schema of its parameters."""
        return self.input_validator.schema

    @property
    def output_schema(self) -> Any:
        """The JSON Schema of its output, or None."""
        return None if self.output_validator is None else self.output_validator.schema

    @cached_property
    def schema_digest(self) -> str:
        """Internal: a fingerprint of both schemas."""
        return strict_json.digest([self.input_schema, self.output_schema])

    @cached_property
    def retry_policy(self) -> RetryPolicy:
        """Internal: when and how soon it is tried again."""
        from agentic.tasks.retry import RetryPolicy

        return RetryPolicy(self.options)

    @cached_property
    def has_output_rules(self) -> bool:
        """Internal: whether `output_problems` could refuse what its function has dumped."""
        is_described = "output_schema" in self._given_validators or self.options.required_outputs
        return bool(is_described or self.fallback)

    def accept_output(self, value: Any, *, what: str) -> Any:
        """Internal: an output that a person gave, as the validators of its type leave it."""
        given = self._given_validators.get("output_schema")
        return self.function.hints.accept_output(
            given.accept(value, what=what) if given else value, what
        )

    def output_problems(self, output: Any) -> list[Problem]:
        """Internal: what is wrong with an output."""
        problems = [] if self.output_validator is None else self.output_validator.problems(output)
        return problems + missing_outputs(self.options.required_outputs, output)


AnyDefinition = TaskDefinition[..., Any]


def _in_place_of(given: InputValidator, hinted: list[Any], *also: Check) -> InputValidator:
    own = [given.codec.problems] if isinstance(given, TypedValidator) else []
    return InputValidator(with_hinted(given.schema, hinted), trusted=True, also=[*own, *also])


def missing_outputs(required: tuple[str, ...] | list[str], output: Any) -> list[Problem]:
    return [
        Problem(name, "is missing, and required_outputs lists it")
        for name in required
        if not isinstance(output, dict) or name not in output
    ]


def is_definition(value: Any) -> TypeGuard[AnyDefinition]:
    """A decorator's proxy would pass `isinstance`, and then be bypassed."""
    return type(value) is TaskDefinition


def as_definition(fn: Any) -> AnyDefinition:
    """A plain function counts as `@task`."""
    if is_definition(fn):
        return fn
    if type(fn) is MethodType and is_definition(fn.__func__):  # @classmethod, from Python 3.13
        return as_definition(fn.__func__.__get__(fn.__self__))
    if getattr(type(fn), "kind", None) == "flow":
        raise PlanError(f"{fn.name!r} is a flow, so it cannot be a task too; keep one of the two")
    if inspect.iscoroutine(fn):
        fn.close()
        name = fn.__name__
        raise PlanError(f"got the call {name}(...), not the function; pass {name} and name=value")
    if not callable(fn) and not isinstance(fn, classmethod):
        raise PlanError(
            f"expected a function, got a {type(fn).__name__}; pass the function without calling "
            'it, as in plan.add("order", fetch, order_id=...), and options by name'
        )
    for hidden in hidden_by(fn):
        if _inherited_options(hidden):
            raise PlanError(
                f"a decorator hides task {hidden.__name__!r} and its options; put @task above it, "
                "or give its wrapper @functools.wraps"
            )
    return TaskDefinition(TaskFunction(fn), _inherited_options(fn))


def _inherited_options(fn: Any) -> dict[str, Any]:
    """A partial of a task, or a decorator above `@task`, keeps its approval and other options."""
    fn = next(
        (each for each in layers(fn) if is_definition(each) or isinstance(each, partial)), None
    )
    if is_definition(fn):
        return fn._given
    if fn is None or not (given := dict(_inherited_options(fn.func))):
        return {}
    # The predicate and the fallback expect the parameters that the partial binds, too.
    bound = dict(zip(signature_of(fn.func).parameters, fn.args, strict=False)) | fn.keywords
    options = Options.of(TaskFunction(fn).name, given)
    if options.approval:
        given["approval"] = options.approval.with_bound(bound)
    if options.fallback:
        given["fallback"] = partial(options.fallback, **bound)
    if options.undo:
        takes = signature_of(as_definition(options.undo).fn).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in takes.values())
        taken = {k: v for k, v in bound.items() if k != "output" and (takes_all or k in takes)}
        given["undo"] = partial(options.undo, **taken)
    return given


def _is_task(fn: Any) -> bool:
    """It is one, or a partial of one, or has one under a decorator."""
    return any(
        is_definition(each) or (isinstance(each, partial) and _is_task(each.func))
        for each in layers(fn)
    )


@overload
def task(fn: Callable[P, R], /, **options: Unpack[TaskOptions]) -> TaskDefinition[P, R]: ...
@overload
def task(**options: Unpack[TaskOptions]) -> Callable[[Callable[P, R]], TaskDefinition[P, R]]: ...
def task(fn: Any = None, /, **options: Any) -> Any:
    """Make a task of a sync or async function: `@task` or `@task(retries=2, timeout=10)`."""

    def decorate(fn: Any) -> AnyDefinition:
        return as_definition(fn).with_options(**options)

    return decorate if fn is None else decorate(fn)

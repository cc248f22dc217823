"""`Flow`: a plan whose steps are found by running a function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Coroutine
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NoReturn, ParamSpec, TypeVar, overload

from agentic.errors import PlanError
from agentic.inputs.validator import InputValidator
from agentic.plans.plan import Plan
from agentic.strict_json import Path
from agentic.tasks.calls import Call, Wanted
from agentic.tasks.definition import AnyDefinition, TaskDefinition, is_definition
from agentic.tasks.engine import engine
from agentic.tasks.function import TaskFunction
from agentic.tasks.guards import current_flow, require_flow, require_outside_run
from agentic.tasks.layers import async_attribute, look_like

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
T = TypeVar("T")


class _HintedInputs(InputValidator):
    """The types' own validators and factories have their say before a run is stored."""

    def __init__(self, definition: AnyDefinition) -> None:
        super().__init__(definition.input_schema, trusted=True)
        self._definition = definition

    def accept(self, value: Any, *, what: str, skip: Collection[Path] = ()) -> Any:
        valid = self._definition.function.hints.with_drawn(
            self.validate(value, what=what, skip=skip), {}, ()
        )
        self._definition.load_parameters(valid)
        return valid


class Flow(Plan, Generic[P, R]):
    """What `@flow` gives. It goes wherever a `Plan` does."""

    kind = "flow"
    """Internal: the engine's class of step for it."""
    # What runs for a call of that name and work. Only `replace_step` changes it.
    stand_in: Callable[[str, Any], Any] = staticmethod(lambda name, work: work)
    """Internal: gives what runs for a call."""

    def __init__(self, fn: Callable[P, R], name: str | None = None, **options: Any) -> None:
        if is_definition(fn) or isinstance(fn, Plan) or not callable(fn):
            raise PlanError("@flow takes a plain function, and options by name: @flow(name=...)")
        self.fn = fn
        """The bare function."""
        # Its hints, which are read on first use so that they may name what is defined later.
        self.definition: AnyDefinition = TaskDefinition(TaskFunction(fn), {})
        """Internal: the function with its hints."""
        self._options = {"name": name, **options}
        super().__init__(self.definition.name if name is None else name, **options)
        del self.input_validator
        look_like(self, fn)

    @cached_property
    def input_validator(self) -> InputValidator:  # type: ignore[override]
        """Validates a run's inputs by the function's hints."""
        if supplied := self.definition.function.hints.context_parameter:
            raise PlanError(f"flow {self.name!r} cannot take {supplied}: only a task has a Context")
        return _HintedInputs(self.definition)

    @property
    def is_async(self) -> bool:
        """Whether the function is `async def`."""
        return self.definition.function.hints.is_async

    def check(self) -> None:
        """Only its hints can be checked without running it."""
        super().check()
        _ = self.input_validator, self.definition.output_validator

    def add(self, id: str, fn: Any, /, **parameters: Any) -> NoReturn:
        raise PlanError(f"{self.name!r} is a flow, so it has no steps to add; call them in it")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """In a flow, a sub-flow. Outside any run: a new run, waited for, and its output."""
        result: R
        if (caller := current_flow()) is not None:
            result = caller.call(self._wanted(args, kwargs))
            return result
        require_outside_run(self.name)
        result = engine().call(self, self._wanted(args, kwargs))
        return result

    @overload
    def start(
        self: Flow[P, Coroutine[Any, Any, T]], *args: P.args, **kwargs: P.kwargs
    ) -> Call[T]: ...
    @overload
    def start(self, *args: P.args, **kwargs: P.kwargs) -> Call[R]: ...
    def start(self, *args: Any, **kwargs: Any) -> Call[Any]:
        """In a flow: make it a sub-flow, without waiting for it."""
        return require_flow(f"{self.name}.start").start(self._wanted(args, kwargs))

    def _wanted(self, args: Any, kwargs: dict[str, Any]) -> Wanted:
        wanted = self.definition.wanted(args, kwargs)
        wanted.name, wanted.work = self.name, self
        return wanted

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method, it is bound to its object."""
        if instance is None or not inspect.isfunction(self.fn):
            return self
        return Flow(self.fn.__get__(instance, owner), **self._options)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            return async_attribute(self, "flow", name)

    def __repr__(self) -> str:
        return f"<flow {self.name}>"

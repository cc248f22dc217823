"""What a function's type hints say: its schemas, and how its values go to JSON and back."""

from __future__ import annotations

import functools
import inspect
import sys
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from inspect import Parameter
from pathlib import PurePath
from types import NoneType, SimpleNamespace, UnionType
from typing import TYPE_CHECKING, Any
from uuid import UUID

from agentic import strict_json
from agentic.arguments import signature_of
from agentic.errors import InputError, OutputError, PlanError, Problem
from agentic.files.references import refuse_spelled_out
from agentic.inputs.references import has_placeholder
from agentic.inputs.secret_places import drop_secret_defaults
from agentic.inputs.traits import DEFAULT_TRAITS, in_zone, refilled, traits_of
from agentic.inputs.values import TOO_DEEP, Refused, fresh_json, unresolved, zone_of
from agentic.strict_json import Path

if TYPE_CHECKING:
    from agentic.inputs.codec import Codec, Mode

_EXTRA = "**"


def _codec_for(hint: Any, mode: Mode, names: Mapping[str, Any] | None = None) -> Codec:
    from agentic.inputs.codec import codec_for

    return codec_for(NoneType if hint is None else hint, mode, names)


class FunctionHints:
    """Built once for a function, and then used from any thread.

    A parameter annotated with `supplied` is given by the run, so no schema names it.
    `namespace` holds the local names that hints written as text may use.
    """

    def __init__(
        self, fn: Callable[..., Any], supplied: type, namespace: Mapping[str, Any] | None = None
    ) -> None:
        called, bound = _called(fn)
        self._name = getattr(called, "__qualname__", type(called).__name__)
        self.is_async = inspect.iscoroutinefunction(called)
        self.context_parameter: str | None = None
        self._codecs: dict[str, Codec] = {}
        self._anything = self._output = _codec_for(Any, "validation")
        signature = self._signature(fn, called)
        names = {supplied.__name__: supplied, **_visible_names(called, namespace or {})}
        problems: list[Problem] = []
        for name, parameter in signature.parameters.items():
            try:
                self._add(parameter, supplied, names)
            except Refused as refused:
                if name not in bound:  # a partial may bind a live object
                    problems += refused.under((name,))
        try:
            returned = signature.return_annotation
            if returned is not signature.empty and not inspect.isclass(called):
                hint = _resolve(returned, names)
                if hint not in (typing.NoReturn, typing.Never):
                    self._output = _codec_for(hint, "serialization", names)
        except Refused as refused:
            problems += refused.under(("return",))
        if problems:
            raise PlanError(f"{self._name}() cannot be a task", problems)

        self.takes_extra = _EXTRA in self._codecs
        self.names = tuple(name for name in self._codecs if name != _EXTRA)
        defaults = {name: signature.parameters[name].default for name in self.names}
        self.required = frozenset(name for name in defaults if defaults[name] is Parameter.empty)
        # What a partial binds, perhaps a key, stays out of the store.
        self.input_schema = self._input_schema(
            {name: defaults[name] for name in defaults.keys() - self.required - bound}
        )
        self.output_schema = None if self._output is self._anything else self._output.schema
        self.draws = any(codec.draws for codec in self._codecs.values())

    def _signature(self, fn: Callable[..., Any], called: Any) -> inspect.Signature:
        if inspect.isgeneratorfunction(called) or inspect.isasyncgenfunction(called):
            fix = "return a list, and stream with Context.emit()"
            raise PlanError(f"{self._name}() is a generator, so it cannot be a task; {fix}")
        try:
            return signature_of(fn)
        except (TypeError, ValueError):
            fix = "wrap it in a function with named parameters"
            raise PlanError(f"{self._name} has no signature to read; {fix}") from None

    def _add(self, parameter: Parameter, supplied: type, names: dict[str, Any]) -> None:
        if parameter.kind is Parameter.VAR_POSITIONAL:
            return
        if parameter.kind is Parameter.POSITIONAL_ONLY:
            raise Refused.at((), "is positional-only, but tasks are called by name; remove the `/`")
        if type(parameter.default).__name__ == "FieldInfo":
            raise Refused.at((), "has a Field as its default; write Annotated[type, Field(...)]")
        hint = _resolve(parameter.annotation, names)
        if parameter.kind is Parameter.VAR_KEYWORD:
            unpacked = typing.get_origin(hint) is typing.Unpack
            self._codecs[_EXTRA] = _codec_for(Any if unpacked else hint, "validation", names)
        elif not _is_supplied(hint, supplied):
            self._codecs[parameter.name] = _codec_for(hint, "validation", names)
        elif self.context_parameter is None:
            self.context_parameter = parameter.name
        else:
            raise Refused.at((), f"is a second {supplied.__name__}; keep one")

    def _input_schema(self, defaults: dict[str, Any]) -> dict[str, Any]:
        from agentic.inputs.codec import joint_schemas

        schemas, shared = joint_schemas(self._codecs)
        for name, default in defaults.items():
            with suppress(Refused):  # Python supplies a default that JSON cannot
                codec = self._codecs[name]
                loaded = codec.load(dumped := codec.dump(default))
                if loaded == default:
                    schemas[name] = {**schemas[name], "default": dumped}
                    if found := traits_of(dumped):
                        schemas[name][DEFAULT_TRAITS] = found
        extra = schemas.pop(_EXTRA, False)
        schema = {
            "type": "object",
            "properties": schemas,
            "required": [name for name in self.names if name in self.required],
            "additionalProperties": extra or self.takes_extra,
            **shared,
        }
        drop_secret_defaults(schema)
        return schema

    def _codec(self, name: str) -> Codec:
        return self._codecs.get(name) or self._codecs.get(_EXTRA, self._anything)

    def violations(self, parameters: dict[str, Any]) -> list[Problem]:
        """What the hints say against parameters that have met some other schema."""
        return [
            problem
            for name, value in parameters.items()
            for problem in Refused(self._codec(name).validator.violations(value)).under((name,))
        ]

    def load_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Validated JSON as keyword arguments of the hinted types, sharing nothing with it."""
        loaded = {}
        problems: list[Problem] = []
        for name, value in parameters.items():
            try:
                loaded[name] = self._codec(name).load(value)
            except Refused as refused:
                problems += refused.under((name,))
        if problems:
            raise InputError(f"the input of {self._name}() is not valid", problems)
        return loaded

    def with_drawn(
        self, parameters: dict[str, Any], earlier: Mapping[str, Any], settled: Collection[str]
    ) -> dict[str, Any]:
        """Valid parameters with what their default factories give, so that attempts agree.

        What was drawn for `earlier` stays, and nothing more is drawn for those in `settled`.
        """
        drawn = {}
        for name, value in parameters.items():
            if (codec := self._codec(name)).draws and not has_placeholder(value):
                drawn[name] = refilled(value, earlier.get(name))
                try:
                    drawn[name] = drawn[name] if name in settled else codec.drawn(drawn[name])
                except Refused as refused:
                    summary = f"the input of {self._name}() is not valid"
                    raise InputError(summary, refused.under((name,))) from None
        return parameters | drawn if drawn else parameters

    def dump_parameter(self, name: str, value: Any) -> Any:
        """A literal from a plan as JSON. One that is JSON already is copied, not judged."""
        codec = self._codec(name)
        with suppress(Refused):
            return codec.json_copy(value)
        try:
            return codec.dump(value)
        except Refused as refused:
            problems = refused.under((name,))
        raise InputError(f"the input of {self._name}() is not valid", problems)

    def dump_output(self, value: Any) -> Any:
        """A returned value as fresh JSON that loads back unchanged, or an `OutputError`."""
        try:
            return self._output.dump(value)
        except Refused as refused:
            problems = refused.problems
        raise OutputError(f"the output of {self._name}() is not valid", problems)

    def accept_output(self, value: Any, what: str) -> Any:
        try:
            if not (problems := self._output.validator.violations(value)):
                return self._output.converted(value)
        except Refused as refused:
            problems = refused.problems
        raise InputError(f"{what} is not valid", problems)

    def load_output(self, value: Any) -> Any:
        """A stored output as the hinted type, sharing nothing with it."""
        try:
            return self._output.load(value)
        except Refused as refused:
            problems = refused.problems
        raise OutputError(f"the output of {self._name}() is not valid", problems)


def to_json(value: Any, *, what: str, known: Any = None) -> Any:
    """A value that a programmer typed, such as a run's inputs, as fresh JSON.

    It may repeat the references to files that are in `known`, and spell out no other.
    """
    try:
        refuse_spelled_out(dumped := fresh_json(value, _typed_by_hand), what, known)
        return dumped
    except Refused as refused:
        problems = refused.problems
    raise InputError(f"{what} is not valid", problems)


def _typed_by_hand(value: Any, path: Path) -> Any:
    if isinstance(value, tuple | Enum):
        if len(path) > strict_json.MAX_DEPTH:
            raise Refused.at(path, TOO_DEEP)
        plain = value.value if isinstance(value, Enum) else list(value)
        return fresh_json(plain, _typed_by_hand, path)
    if isinstance(value, Decimal) and not value.is_finite():
        raise Refused.at(path, f"JSON has no {value}; use None or a string instead")
    if isinstance(value, Decimal | UUID | PurePath):
        return fresh_json(str(value), _typed_by_hand, path)
    if isinstance(value, date | time | timedelta):
        from pydantic_core import to_jsonable_python

        text = to_jsonable_python(value)
        return in_zone(text, zone) if (zone := zone_of(value, path)) else text
    if isinstance(value, set | frozenset):
        raise Refused.at(path, "a set has no order; pass sorted(...) instead")
    from agentic.files.tables import format_of
    from agentic.inputs.codec import self_described

    if table := format_of(type(value)):
        try:
            return _codec_for(table.kind, "serialization").dump(value)
        except Refused as refused:
            raise Refused(refused.under(path)) from None
    return self_described(value, path)


def _called(fn: Any) -> tuple[Any, set[str]]:
    """The function that a call reaches first, and the keywords that partials bind on the way."""
    bound: set[str] = set()
    while isinstance(fn, functools.partial):
        bound.update(fn.keywords)
        fn = fn.func
    if inspect.isroutine(fn) or inspect.isclass(fn) or not callable(fn):
        return fn, bound
    is_wrapper = hasattr(fn, "__wrapped__") and not inspect.iscoroutinefunction(fn.__call__)
    if is_wrapper:  # such as lru_cache
        called, inner = _called(fn.__wrapped__)
        return called, bound | inner
    return fn.__call__, bound


def _visible_names(called: Any, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """What a hint written as text can name, the nearest scope last."""
    owner = getattr(called, "__self__", None)
    function, _ = _called(inspect.unwrap(called))
    module = sys.modules.get(getattr(function, "__module__", ""))
    names = dict(getattr(function, "__globals__", None) or getattr(module, "__dict__", {}))
    if owner is not None:
        kind = owner if inspect.isclass(owner) else type(owner)
        for base in reversed(kind.__mro__):
            names |= {name: item for name, item in vars(base).items() if inspect.isclass(item)}
        names.setdefault(kind.__name__, kind)
    # A function at the top of a module cannot see the locals of whoever makes it a task.
    is_local = "<locals>" in getattr(function, "__qualname__", "")
    names = {**names, **namespace} if is_local else {**namespace, **names}
    if cells := getattr(function, "__closure__", None):
        for name, cell in zip(function.__code__.co_freevars, cells, strict=True):
            with suppress(ValueError):  # not assigned yet
                names[name] = cell.cell_contents
    return names | {item.__name__: item for item in getattr(function, "__type_params__", ())}


def _resolve(annotation: Any, names: dict[str, Any]) -> Any:
    if annotation is Parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"hint": annotation})
    try:
        # Separate locals stop typing from reusing what the same text meant elsewhere.
        return typing.get_type_hints(holder, {}, names, include_extras=True)["hint"]
    except Exception as error:
        raise Refused.at((), unresolved(error)) from None


def _is_supplied(hint: Any, supplied: type) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        return _is_supplied(arguments[0], supplied)
    if origin in (typing.Union, UnionType):
        return set(arguments) == {supplied, NoneType}
    return hint is supplied

"""Placeholders in a step's parameters for values that exist only once the plan runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

from agentic.errors import PlanError
from agentic.strict_json import SCALARS, Path

# A "value" has no source: its first operation holds a template of other references.
Field = Literal["input", "output", "outcome", "decision", "value"]
Operation = tuple[Literal["key", "apply", "default", "value"], Any]
_NESTED = (dict, list, tuple)


class ReferenceMisuse(PlanError, TypeError):
    """A reference was used as if it were the value."""


class Reference:
    """A value that a run will have: the plan's input, or a step's output, outcome or decision."""

    __slots__ = ("field", "operations", "plan", "source")

    def __init__(
        self,
        source: str,
        field: Field = "output",
        operations: tuple[Operation, ...] = (),
        plan: object = None,
    ) -> None:
        self.source = source
        """Internal: the id of the step that it reads."""
        self.field = field
        """Internal: what it reads of that step."""
        self.operations = operations
        """Internal: the keys, functions and defaults to apply."""
        self.plan = plan
        """Internal: the plan that it belongs to."""

    def __getitem__(self, key: str | int) -> Reference:
        if isinstance(key, bool) or not isinstance(key, str | int):
            raise ReferenceMisuse(
                f"{self!r} takes a key or an index, not {key!r}; "
                f"for anything else write {self!r}.apply(lambda value: value[...])"
            )
        return self._then(("key", key))

    def apply(self, fn: Callable[[Any], Any]) -> Reference:
        """The result of a pure function of the value, which it gets in JSON form."""
        if not callable(fn):
            raise ReferenceMisuse(f"{self!r}.apply takes a function, such as .apply(len)")
        return self._then(("apply", fn))

    def default(self, value: Any) -> Reference:
        """`value` where a key is missing, or `when` or a person's skip left the step out."""
        return self._then(("default", as_template(value, "a default")))

    def _then(self, operation: Operation) -> Reference:
        return Reference(self.source, self.field, (*self.operations, operation), self.plan)

    @property
    def has_default(self) -> bool:
        """Internal: whether `default` was called on it."""
        return any(name == "default" for name, _ in self.operations)

    @property
    def leading_keys(self) -> Path:
        """Internal: the keys that it takes before any `.apply`."""
        keys = []
        for name, argument in self.operations:
            if name == "apply":
                break
            if name == "key":
                keys.append(argument)
        return tuple(keys)

    def __repr__(self) -> str:
        if self.field == "value":
            return "interpolate(...)"
        start = "plan.input" if self.field == "input" else f"{self.source}.{self.field}"
        return start + "".join(
            f"[{argument!r}]" if name == "key" else f".{name}(...)"
            for name, argument in self.operations
        )

    def _misuse(self, use: str, fix: str) -> NoReturn:
        raise ReferenceMisuse(
            f"{self!r} has no value until the plan runs, so it cannot be used {use}; "
            f"write {fix.replace('REF', repr(self))}"
        )

    def __bool__(self) -> bool:
        self._misuse("in `if`, `and`, `or` or `not`", "step.when(REF), or REF.apply(lambda v: ...)")

    def __format__(self, spec: str = "") -> str:
        self._misuse("in text", 'REF.apply(lambda value: f"... {value}")')

    def __iter__(self) -> Iterator[Any]:
        self._misuse("in a loop or unpacked", "each(REF) for one task per item")

    def __eq__(self, other: object) -> bool:
        self._operator(other)

    def _operator(self, other: object = None) -> NoReturn:
        self._misuse("with an operator", "REF.apply(lambda value: value > 100), or the like")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or name in Reference.__slots__:
            raise AttributeError(name)
        raise AttributeError(f"a reference has no attribute {name!r}; write {self!r}[{name!r}]")

    __str__ = __format__
    __contains__ = _operator
    __hash__ = object.__hash__
    __lt__ = __le__ = __gt__ = __ge__ = __len__ = __int__ = __float__ = _operator
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _operator


def made_of(template: Any) -> Reference:
    """A reference to the template's value, once the references in it have theirs."""
    return Reference("", "value", (("value", template),))


@dataclass(frozen=True, eq=False)
class Each:
    items: Any
    key: str | None


@dataclass(frozen=True, eq=False)
class Carry:
    first: Any


class Secret(dict[str, str]):
    """Stored as `{"$secret": NAME}`. Only this type is looked up, so data cannot pose as one."""

    @property
    def name(self) -> str:
        return self["$secret"]


def each(items: Any, key: str | None = None) -> Each:
    """As a parameter: one task per item. `key` names the field that identifies an item."""
    if key is not None and not isinstance(key, str):
        raise PlanError('each(key=) takes the name of a field, such as key="id"')
    return Each(list(items) if isinstance(items, range | tuple | Iterator) else items, key)


def carry(first: Any) -> Carry:
    """As a parameter of a loop: `first` in round one, then the previous round's output."""
    return Carry(first)


def secret(name: str) -> Secret:
    """As a parameter: the environment variable `name`, read at call time and never stored."""
    if not isinstance(name, str) or not name.isidentifier():
        raise PlanError(
            'secret() takes the name of an environment variable, such as secret("API_KEY"), '
            "never its value"
        )
    return Secret({"$secret": name})


def find(template: Any, kind: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every instance of `kind` in nested lists and dicts, with its path."""
    if isinstance(template, kind):
        yield path, template
    elif isinstance(template, _NESTED) and len(path) <= 100:
        for key, item in template.items() if isinstance(template, dict) else enumerate(template):
            if type(item) not in SCALARS:
                yield from find(item, kind, (*path, key))


def secret_paths(value: Any) -> list[Path]:
    return [path for path, _ in find(value, Secret)]


def has_placeholder(value: Any) -> bool:
    return any(True for _ in find(value, Reference | Secret))


def names_secret(template: Any) -> bool:
    """Whether it has a secret, also as the default of a reference."""
    return any(
        isinstance(found, Secret) or names_secret([argument for _, argument in found.operations])
        for _, found in find(template, Reference | Secret)
    )


def as_template(value: Any, what: str) -> Any:
    """A JSON copy of the value, with its references and secrets left in place."""
    from agentic.inputs.hints import to_json

    if isinstance(value, Reference | Secret):
        return value
    if not has_placeholder(value):
        return to_json(value, what=what)
    if isinstance(value, dict):
        to_json(dict.fromkeys(value), what=what)
        return {key: as_template(item, what) for key, item in value.items()}
    return [as_template(item, what) for item in value]


def with_secrets_at(stored: Any, paths: Sequence[Sequence[str | int]] | None) -> Any:
    """Stored parameters with their secrets marked as such again. The paths are the engine's own."""
    values = deepcopy(stored) if paths else stored
    for *path, last in paths or ():
        holder = values
        for key in path:
            holder = holder[key]
        holder[last] = Secret(holder[last])
    return values

"""Where in a value its schemas expect a secret, such as a `SecretStr`. Nothing there is stored."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agentic.errors import Problem
from agentic.inputs.compatibility import RuledOut, Shape
from agentic.inputs.document import (
    Schema,
    SchemaDocument,
    is_secret,
    item_schemas,
    property_schemas,
    unions,
)
from agentic.inputs.placeholders import HIDDEN
from agentic.inputs.references import Reference, Secret
from agentic.strict_json import MAX_DEPTH, Path, format_path

NEVER_STORED = 'is secret, so it is never stored; give secret("NAME"), and set that variable'
_STRAY = 'is not a known field; correct its name, and if it is the secret, give secret("NAME")'
# In a schema that replaces a function's hints: the hints' own schemas, if they have secrets.
HINTED = "x-hinted"

# Stand for the names and indexes that no schema lists.
_OTHER_NAME, _OTHER_INDEX = "*", 2**31
_Part = tuple[SchemaDocument, Schema]


@dataclass(frozen=True, eq=False)
class SecretPlaces:
    """False if there are none. A place is secret if any schema that may apply to it says so."""

    schemas: tuple[_Part, ...] = ()
    # The places below a key. None stands for every item of a list.
    below: tuple[tuple[str | int | None, SecretPlaces], ...] = ()

    @classmethod
    def of(cls, root: Schema) -> SecretPlaces:
        roots = [root, *root.get(HINTED, ())] if isinstance(root, dict) else []
        return cls(tuple((SchemaDocument(each), each) for each in roots if _mentions_secret(each)))

    @classmethod
    def joined(cls, all_places: Iterable[SecretPlaces]) -> SecretPlaces:
        listed = list(all_places)
        schemas = {id(part[1]): part for places in listed for part in places.schemas}
        below = dict.fromkeys(entry for places in listed for entry in places.below)
        return cls(tuple(schemas.values()), tuple(below))

    def under(self, keys: Iterable[str | int | None]) -> SecretPlaces:
        """The places of a value that holds this one at `keys`."""
        places = self
        for key in reversed(list(keys)) if self else ():
            places = SecretPlaces(below=((key, places),))
        return places

    def __bool__(self) -> bool:
        return bool(self.schemas or self.below)

    def _parts(self, value: Any = HIDDEN) -> list[tuple[SchemaDocument, dict[str, Any]]]:
        """All that may apply here, but for the branches of unions that the value rules out."""
        found: dict[int, tuple[SchemaDocument, dict[str, Any]]] = {}
        pending = list(self.schemas)
        while pending:
            document, schema = pending.pop()
            for part in document.parts(schema):
                if id(part) in found:
                    continue
                found[id(part)] = document, part
                others = [part.get("then", True), part.get("else", True)]
                others += part.get("dependentSchemas", {}).values()
                for branches in unions(part):
                    fitting = [] if value is HIDDEN else document.candidates(branches, value)
                    others += fitting or branches
                pending += ((document, other) for other in others)
        return list(found.values())

    def child(self, key: str | int, value: Any = HIDDEN) -> SecretPlaces:
        schemas: list[_Part] = []
        for document, part in self._parts(value):
            if is_secret(part):  # as is all that it holds
                applying = [part]
            elif isinstance(key, str):
                applying = property_schemas(part, key)
            else:
                leading, rest = item_schemas(part)
                applying = [leading[key] if 0 <= key < len(leading) else rest]
            schemas += ((document, each) for each in applying if isinstance(each, dict))
        nested = (places for wanted, places in self.below if _covers(wanted, key))
        return SecretPlaces.joined([SecretPlaces(tuple(schemas)), *nested])

    @cached_property
    def _is_secret(self) -> bool:
        return any(is_secret(part) for _, part in self._parts())

    def _is_stray(self, key: str | int, value: Any) -> bool:
        """Whether it could be a model's secret field, misspelt or under another of its aliases."""
        objects = [part for _, part in self._parts(value) if "properties" in part]
        if isinstance(key, int) or not all("title" in part for part in objects):
            return False
        names = [name for part in objects for name in part["properties"]]
        is_unknown = all(property_schemas(part, key) == [False] for part in objects)
        return is_unknown and any(self.child(name, value)._is_secret for name in names)

    def parts_of(self, value: Any, path: Path = ()) -> Iterator[tuple[Path, Any, SecretPlaces]]:
        """What lies at a secret place, and each reference whose value would reach one.

        Also text under an unknown name beside a secret field, which comes with no places.
        """
        if not self or value is None or value is HIDDEN or len(path) > MAX_DEPTH + 5:
            return
        if isinstance(value, Reference):
            yield path, value, self
        elif isinstance(value, Secret):
            if self._is_secret:
                yield path, value, self
        elif isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(item, str) and self._is_stray(key, value):
                    yield (*path, key), item, SecretPlaces()
                else:
                    yield from self.child(key, value).parts_of(item, (*path, key))
        elif any(is_secret(part) for _, part in self._parts(value)):
            yield path, value, self

    def problems(self, value: Any) -> list[Problem]:
        """One for each value that is given in clear."""
        return [
            Problem(format_path(path), NEVER_STORED if places else _STRAY)
            for path, part, places in self.parts_of(value)
            if not isinstance(part, Secret | Reference)
        ]

    def filled_by(self, source: Shape, seen: set[Any] | None = None) -> Path | None:
        """A secret place where a stored value of that shape could hold something, if any."""
        seen = set() if seen is None else seen
        pair = (frozenset(id(schema) for _, schema in self.schemas), self.below, source.identity)
        if not self or pair in seen or source.is_secret or source.types == frozenset({"null"}):
            return None
        seen.add(pair)
        if self._is_secret:
            return ()
        keys: list[str | int] = [key for key, _ in self.below if key is not None]
        for _, part in self._parts():
            keys += (*part.get("properties", ()), *range(len(item_schemas(part)[0])))
        for key in dict.fromkeys((*keys, *source.names, _OTHER_NAME, _OTHER_INDEX)):
            try:
                inner = source.item() if key == _OTHER_INDEX else source.child(key)
            except RuledOut:
                continue
            if (found := self.child(key).filled_by(inner, seen)) is not None:
                return (0 if key == _OTHER_INDEX else key, *found)
        return None


def _covers(wanted: str | int | None, key: str | int) -> bool:
    if wanted is None or (isinstance(wanted, int) and wanted < 0):
        return isinstance(key, int)
    return str(wanted) == str(key)


def _mentions_secret(schema: Any) -> bool:
    if isinstance(schema, dict):
        return is_secret(schema) or any(map(_mentions_secret, schema.values()))
    return isinstance(schema, list) and any(map(_mentions_secret, schema))


def with_hinted(schema: Schema, hinted: Iterable[Schema | None]) -> Schema:
    """The schema, carrying the secret places of the hints that it stands in for."""
    if not (others := [other for other in hinted if _mentions_secret(other)]):
        return schema
    return {**(schema if isinstance(schema, dict) else {"allOf": [schema]}), HINTED: others}


def drop_secret_defaults(root: dict[str, Any]) -> None:
    """A schema is stored with each request, so the class or function supplies these itself."""
    if _mentions_secret(root):
        document = SchemaDocument(root)
        for schema, _ in document.walk():
            if SecretPlaces(((document, schema),)).problems(schema.get("default")):
                del schema["default"]

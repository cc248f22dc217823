"""A JSON Schema as a graph: where each `$ref` leads, and what applies to each part of a value."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from agentic.inputs.patterns import searches

Schema = dict[str, Any] | bool

LATEST_DIALECT = "https://json-schema.org/draft/2020-12/schema"
DECIMAL_PATTERN = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
# The limits of a `Decimal`, as pydantic names them.
DECIMAL = "x-decimal"
ALL_TYPES = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
_NO_TYPE: dict[str, Any] = {"type": []}
_KINDS = (
    (bool, "boolean"),
    (str, "string"),
    (int, "integer"),
    (float, "number"),
    (dict, "object"),
    (list, "array"),
)


def type_of(value: Any) -> str:
    """The JSON Schema type of a JSON value."""
    for kind, name in _KINDS:
        if isinstance(value, kind):
            return name
    return "null"


def own_types(schema: dict[str, Any]) -> frozenset[str]:
    """What `type`, `const` or `enum` allows. Wherever "number" is, "integer" is too."""
    if "type" in schema:
        names = {schema["type"]} if isinstance(schema["type"], str) else set(schema["type"])
    elif (choices := own_choices(schema)) is not None:
        names = set(map(type_of, choices))
    else:
        return ALL_TYPES
    return frozenset(names | {"integer"} if "number" in names else names)


def is_secret(schema: dict[str, Any]) -> bool:
    return schema.get("writeOnly") is True and schema.get("format") == "password"


def own_choices(schema: dict[str, Any]) -> list[Any] | None:
    return [schema["const"]] if "const" in schema else schema.get("enum")


def property_schemas(schema: dict[str, Any], name: str) -> list[Any]:
    """The subschemas that apply to one property of an object."""
    found = [schema["properties"][name]] if name in schema.get("properties", ()) else []
    for pattern, subschema in schema.get("patternProperties", {}).items():
        if searches(pattern, name):
            found.append(subschema)
    return found or [schema.get("additionalProperties", True)]


def item_schemas(schema: dict[str, Any]) -> tuple[list[Any], Any]:
    """The subschemas of an array's leading items, and the one for all the rest."""
    items = schema.get("items", True)
    if isinstance(items, list):
        return items, schema.get("additionalItems", True)
    return schema.get("prefixItems", []), items


class SchemaDocument:
    """A root schema. Its subschemas are known by identity, so none may appear in it twice."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self.dialect: str = (
            root.get("$schema", LATEST_DIALECT) if isinstance(root, dict) else LATEST_DIALECT
        )
        self._parts: dict[int, list[dict[str, Any]]] = {}
        self._types: dict[int, frozenset[str]] = {}
        self._tags: dict[int, list[tuple[str, list[Any]]]] = {}
        self._resolvers: dict[int, Any] = {}

    @property
    def ignores_ref_siblings(self) -> bool:
        return "/draft-0" in self.dialect

    def walk(self) -> Iterator[tuple[dict[str, Any], Any]]:
        """Each subschema, with its resolved reference: None if it has none, or it dangles."""
        from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012, specification_with

        specification = specification_with(self.dialect, default=DRAFT202012)
        root = specification.create_resource(self.root)
        registry = REGISTRY.with_resource(root.id() or "", root)
        pending: list[tuple[Any, Any]] = [(self.root, registry.resolver(root.id() or ""))]
        seen = set()
        while pending:
            schema, resolver = pending.pop()
            if not isinstance(schema, dict) or id(schema) in seen:
                continue
            seen.add(id(schema))
            self._resolvers[id(schema)] = resolver
            resolved = None
            if isinstance(reference := schema.get("$ref", schema.get("$dynamicRef")), str):
                with suppress(Unresolvable, ValueError, TypeError):
                    resolved = resolver.lookup(reference)
                    if self.holds(resolved.contents):
                        pending.append((resolved.contents, resolved.resolver))
            yield schema, resolved
            # referencing overlooks schemas that follow a list in draft 7's `dependencies`.
            dependents = schema.get("dependencies", {}).values()
            for child in (*specification.subresources_of(schema), *dependents):
                if isinstance(child, dict):
                    resource = specification.create_resource(child)
                    pending.append((child, resolver.in_subresource(resource)))

    @cached_property
    def _references(self) -> dict[int, Any]:
        return {id(schema): resolved for schema, resolved in self.walk() if resolved is not None}

    @cached_property
    def _own(self) -> frozenset[int]:
        return frozenset(_objects(self.root))

    def holds(self, schema: Any) -> bool:
        """False for a part of a metaschema, the one thing outside that a `$ref` may name."""
        return not isinstance(schema, dict) or id(schema) in self._own

    def resolver(self, schema: Schema) -> Any:
        """What resolves the references of a subschema that `walk` has met."""
        return self._resolvers.get(id(schema))

    def target(self, schema: dict[str, Any]) -> Schema:
        """Where the subschema's `$ref` leads. If that is outside, it is taken to allow anything."""
        resolved = self._references.get(id(schema))
        return resolved.contents if resolved and self.holds(resolved.contents) else True

    def parts(self, schema: Schema) -> list[dict[str, Any]]:
        """The schema and all that it includes through `$ref` and `allOf`."""
        if isinstance(schema, bool):
            return [] if schema else [_NO_TYPE]
        if (found := self._parts.get(id(schema))) is None:
            found = [] if "$ref" in schema and self.ignores_ref_siblings else [schema]
            included = list(schema.get("allOf", ())) if found else []
            if "$ref" in schema:
                included.append(self.target(schema))
            for other in included:
                found += self.parts(other)
            found = self._parts[id(schema)] = list({id(part): part for part in found}.values())
        return found

    def types(self, schema: Schema) -> frozenset[str]:
        """Every type that a valid value might have."""
        if (allowed := self._types.get(id(schema))) is None:
            allowed = ALL_TYPES
            for part in self.parts(schema):
                allowed &= own_types(part)
                for branches in unions(part):
                    allowed &= frozenset().union(*map(self.types, branches))
            self._types[id(schema)] = allowed
        return allowed

    def defaults(self, schema: Schema) -> list[Any]:
        """The defaults that the schema declares, nearest first, also behind a nullable union."""
        if isinstance(schema, bool):
            return []
        found = [part["default"] for part in (schema, *self.parts(schema)) if "default" in part]
        for branches in unions(schema):
            others = [branch for branch in branches if self.types(branch) != {"null"}]
            if len(others) == 1:
                found += self.defaults(others[0])
        return found

    def tags(self, schema: Schema) -> list[tuple[str, list[Any]]]:
        """Properties held to a few strings, which tell the branches of a union apart."""
        if (found := self._tags.get(id(schema))) is None:
            found = self._tags[id(schema)] = list(self._find_tags(schema))
        return found

    def _find_tags(self, schema: Schema) -> Iterator[tuple[str, list[Any]]]:
        for part in self.parts(schema):
            for name, subschema in part.get("properties", {}).items():
                for inner in self.parts(subschema):
                    choices = own_choices(inner)
                    if choices and all(isinstance(choice, str) for choice in choices):
                        yield name, choices

    def candidates(self, branches: list[Schema], value: Any) -> list[Schema]:
        """The branches of a union that neither the value's type nor a tag rules out."""
        kind = type_of(value)
        kinds = {kind, "integer"} if kind == "number" and value.is_integer() else {kind}
        found = [branch for branch in branches if kinds & self.types(branch)]
        if kind != "object" or len(found) < 2:
            return found
        return [
            branch
            for branch in found
            if all(
                not isinstance(value.get(name), str) or value[name] in choices
                for name, choices in self.tags(branch)
            )
        ] or found


def _objects(value: Any) -> Iterator[int]:
    if isinstance(value, dict | list):
        yield id(value)
        for item in value.values() if isinstance(value, dict) else value:
            yield from _objects(item)


def unions(schema: dict[str, Any]) -> list[list[Schema]]:
    return [schema[keyword] for keyword in ("anyOf", "oneOf") if keyword in schema]


def name_types(types: frozenset[str]) -> str:
    """For messages: "an integer or null"."""
    if types == ALL_TYPES:
        return "a value"
    names = sorted(types - {"null"} - ({"integer"} if "number" in types else set()))
    words = [f"an {name}" if name[0] in "aio" else f"a {name}" for name in names]
    return " or ".join([*words, "null"] if "null" in types else words) or "nothing"

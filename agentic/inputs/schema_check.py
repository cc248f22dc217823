"""Find what is wrong with a schema itself, including what its metaschema lets through."""

from collections.abc import Iterator
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from typing import Any

import jsonschema

from agentic.errors import Problem
from agentic.inputs.document import ALL_TYPES, LATEST_DIALECT, SchemaDocument
from agentic.inputs.formats import EXPECTED
from agentic.inputs.patterns import is_regex
from agentic.strict_json import Path, format_path
from agentic.text import suggest

_DIALECTS: tuple[Any, ...] = (
    jsonschema.Draft202012Validator,
    jsonschema.Draft201909Validator,
    jsonschema.Draft7Validator,
    jsonschema.Draft6Validator,
    jsonschema.Draft4Validator,
)
_ASSERTING = {keyword for dialect in _DIALECTS for keyword in dialect.VALIDATORS}
_KEYWORDS = _ASSERTING | {
    *("$schema", "$id", "$defs", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$comment"),
    *("$vocabulary", "definitions", "title", "description", "default", "examples", "deprecated"),
    *("readOnly", "writeOnly", "then", "else", "minContains", "maxContains"),
    *("contentEncoding", "contentMediaType", "contentSchema"),
}
_HARMLESS = {"id", "example", "comment", "discriminator"}
_SPELLINGS = {keyword.lower(): keyword for keyword in sorted(_KEYWORDS)}
_SPELLINGS |= {"min": "minimum", "max": "maximum"}
_FORMATS = {name.replace("-", ""): name for name in EXPECTED}
_TYPE_NAMES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_TYPE_NAMES |= {"list": "array", "dict": "object"}


def schema_problems(document: SchemaDocument) -> list[Problem]:
    root = document.root
    dialect: Any = None
    if isinstance(document.dialect, str):
        dialect = jsonschema.validators.validator_for(
            {"$schema": document.dialect}, default=dialect
        )
    if dialect not in _DIALECTS:
        fix = f"names no draft from 4 to 2020-12; remove it, or use {LATEST_DIALECT}"
        return [Problem("$schema", fix)]
    if problems := list(_against_metaschema(root, dialect, ())):
        return list(dict.fromkeys(problems))
    places = dict(_places(root, ()))
    checked = {id(root)}
    in_place: dict[int, list[int]] = {}
    for schema, resolved in document.walk():
        place = places[id(schema)]
        problems += [
            Problem(format_path((*place, keyword)), message)
            for keyword, message in _faults(schema, resolved, dialect)
        ]
        applied = _applied_in_place(schema)
        if resolved and isinstance(target := resolved.contents, dict) and document.holds(target):
            applied.append(target)
            # The metaschema does not look under extension keywords, where a `$ref` may lead.
            if id(target) not in checked:
                checked.add(id(target))
                if wrong := list(_against_metaschema(target, dialect, places[id(target)])):
                    return wrong
        in_place[id(schema)] = [id(other) for other in applied if isinstance(other, dict)]
    try:
        TopologicalSorter(in_place).prepare()
    except CycleError as error:
        loop = [format_path(places[node]) for node in reversed(error.args[1])]
        route = " -> ".join(place or "the root" for place in loop)
        fix = "refer back only from inside `properties` or `items`"
        problems.append(Problem(loop[0], f"$ref goes round in a loop ({route}); {fix}"))
    return sorted(problems, key=str)


def _against_metaschema(schema: Any, dialect: Any, place: Path) -> Iterator[Problem]:
    for found in dialect(dialect.META_SCHEMA, format_checker=None).iter_errors(schema):
        error = jsonschema.exceptions.best_match([found])
        path, message = (*place, *error.absolute_path), error.message
        if (
            "type" in path[-2:]
            and isinstance(name := error.instance, str)
            and name not in ALL_TYPES
        ):
            fix = suggest(_TYPE_NAMES.get(name, name), sorted(ALL_TYPES))
            message = f"{name!r} is not a JSON Schema type; {fix}"
        elif path[-1:] == ("required",):
            message += '; list the names on the object, as in "required": ["name"]'
        elif path[-1:] == ("items",) and isinstance(error.instance, list):
            message = "must be one schema; use `prefixItems` for a schema per position"
        yield Problem(format_path(path), message)


def _places(value: Any, path: Path) -> Iterator[tuple[int, Path]]:
    if isinstance(value, dict | list):
        yield id(value), path
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _places(item, (*path, key))


def _applied_in_place(schema: dict[str, Any]) -> list[Any]:
    """The subschemas that judge the same value as the schema itself."""
    return [
        *(schema.get(keyword) for keyword in ("not", "if", "then", "else")),
        *(part for keyword in ("allOf", "anyOf", "oneOf") for part in schema.get(keyword, ())),
        *schema.get("dependentSchemas", {}).values(),
        *schema.get("dependencies", {}).values(),
    ]


def _faults(schema: dict[str, Any], resolved: Any, dialect: Any) -> Iterator[tuple[str, str]]:
    for keyword in schema.keys() & {"$ref", "$dynamicRef"}:
        reference = schema[keyword]
        if resolved is not None and isinstance(resolved.contents, dict | bool):
            continue
        if str(reference).startswith("#"):
            yield keyword, f"{reference!r} leads to no schema; correct it, or add one to `$defs`"
        else:
            yield keyword, f"{reference!r} is never fetched; copy that schema into `$defs`"
    patterns = [("patternProperties", pattern) for pattern in schema.get("patternProperties", ())]
    for keyword, pattern in [*patterns, ("pattern", schema.get("pattern", ""))]:
        if not is_regex(pattern):
            yield keyword, f"{pattern!r} is no regular expression that Python's `re` can match"
    for keyword in schema:
        if keyword in _ASSERTING:
            draft_4_flag = keyword.startswith("exclusive")
            if keyword not in dialect.VALIDATORS and not draft_4_flag:
                yield keyword, "has no effect in this draft; set `$schema` to one that has it"
        elif keyword not in _KEYWORDS and (meant := _misspelt(keyword)):
            yield keyword, f"is not a keyword; did you mean {meant!r}? (Extensions start with x-)"
    name = schema.get("format", "")
    known = _FORMATS.get(name.lower().replace("_", "").replace("-", ""), name)
    if known != name:
        yield "format", f"{name!r} is not a format; did you mean {known!r}?"


def _misspelt(word: str) -> str | None:
    if word in _HARMLESS or word.lower().startswith("x-"):
        return None
    word = word.lower().replace("_", "")
    swapped = [known for known in _SPELLINGS if sorted(known) == sorted(word)]
    close = swapped or get_close_matches(word, _SPELLINGS, n=1, cutoff=0.82)
    return _SPELLINGS[close[0]] if close else None

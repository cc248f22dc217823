"""Stores a value that is passed on as a link to where it already is."""

from collections.abc import Callable, Mapping
from typing import Any

from agentic.inputs.traits import unset_in, with_unset
from agentic.strict_json import Path

# The id of a task or group, "output" or "parameters", and the path within that.
Origin = tuple[str, str, Path]


def pack(value: Any, origins: Mapping[int, Origin]) -> tuple[Any, list[Any]]:
    """The value with null for each part that `origins` knows by identity, and their links."""
    links: list[Any] = []

    def without_linked(part: Any, path: Path) -> Any:
        if (origin := origins.get(id(part))) is not None:
            links.append([list(path), origin[0], origin[1], list(origin[2])])
            return None
        if isinstance(part, dict):
            items = {key: without_linked(item, (*path, key)) for key, item in part.items()}
            return with_unset(items, unset_in(part))
        if isinstance(part, list):
            return [without_linked(item, (*path, n)) for n, item in enumerate(part)]
        return part

    items = {key: without_linked(item, (key,)) for key, item in value.items()}
    return with_unset(items, unset_in(value)), links


def unpack(packed: Any, links: list[Any], source: Callable[[str, str], Any]) -> None:
    """Put the linked parts back, in place."""
    for path, task_id, field, origin_path in links:
        value, holder = source(task_id, field), packed
        for key in origin_path:
            value = value[key]
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = value

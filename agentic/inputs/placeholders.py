"""Hide the parts of a value that are not known yet, so that nothing judges them."""

from collections.abc import Collection, Iterable
from typing import Any

from agentic.inputs.traits import Fields, unset_in, with_unset
from agentic.strict_json import Path

HIDDEN = object()


class _MaskedDict(Fields):
    pass


class _MaskedList(list[Any]):
    pass


def is_masked(value: Any) -> bool:
    """Whether the value is hidden, or holds something that is."""
    return value is HIDDEN or isinstance(value, (_MaskedDict, _MaskedList))


def shallow_copy(container: Any) -> Any:
    return type(container)(container) if is_masked(container) else container.copy()


def mask(value: Any, paths: Collection[Path]) -> Any:
    """The value with `HIDDEN` at each of the paths that it has."""
    if () in paths:
        return HIDDEN
    if not paths or not isinstance(value, dict | list):
        return value
    below: dict[str | int, list[Path]] = {}
    for path in paths:
        below.setdefault(path[0], []).append(path[1:])
    masked: Any = _MaskedDict(value) if isinstance(value, dict) else _MaskedList(value)
    masked.unset = unset_in(value)
    present = [key for key in _keys(value) if key in below]
    for key in present:
        masked[key] = mask(masked[key], below[key])
    return masked if any(is_masked(masked[key]) for key in present) else value


def unmask(masked: Any, original: Any) -> Any:
    """Put back what `mask` hid. Containers in which nothing changed are the original ones."""
    if masked is HIDDEN:
        return original
    if not is_masked(masked):
        return masked
    restored: Any = masked.copy()
    for key in _keys(original):
        restored[key] = unmask(masked[key], original[key])
    same = len(restored) == len(original) and all(
        restored[key] is original[key] for key in _keys(original)
    )
    return original if same else with_unset(restored, unset_in(masked))


def _keys(container: Any) -> Iterable[Any]:
    return container if isinstance(container, dict) else range(len(container))

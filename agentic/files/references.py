"""A large value's JSON form: `{"$file": SHA256, "name": ..., "media_type": ..., "size": ...}`."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from agentic.errors import InputError, Problem
from agentic.strict_json import SCALARS, Path, format_path

if TYPE_CHECKING:
    from agentic.files.content import Content

KEY = "$file"
DIGEST = "[0-9a-f]{64}"


class Held(str):
    """The digest in a reference that was made from a real value. It keeps the bytes at hand.

    No text from outside has this type, so data cannot pose as a file.
    """

    content: Content

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    def __deepcopy__(self, memo: Any) -> Held:
        return self


# For a reference that has since been copied, or has passed through JSON text.
held: WeakValueDictionary[str, Held] = WeakValueDictionary()
_holding = threading.RLock()
_made: ContextVar[dict[str, Held] | None] = ContextVar("agentic.files.made", default=None)
_loading: ContextVar[loading | None] = ContextVar("agentic.files.loading", default=None)


def hold(content: Content) -> Held:
    from agentic.files.content import Stored

    with _holding:
        (new := Held(content.digest)).content = content
        digest = held.setdefault(content.digest, new)
        # A copy in this process outlasts one in a store, which may be closed or pruned.
        if isinstance(digest.content, Stored):
            digest.content = content
    if (made := _made.get()) is not None:
        made[content.digest] = digest
    return digest


@contextmanager
def collected() -> Iterator[dict[str, Held]]:
    """What is held inside the block, for `hold_again`: pydantic writes a digest as plain text."""
    made: dict[str, Held] = {}
    token = _made.set(made)
    try:
        yield made
    finally:
        _made.reset(token)


def hold_again(value: Any, made: dict[str, Held]) -> None:
    for _, reference in references_in(value) if made else ():
        reference[KEY] = made.get(reference[KEY], reference[KEY])


class PickledBytes:
    """Takes the bytes of a value's references along into a pickle, as a digest alone does not."""

    def __init__(self, contents: list[Content]) -> None:
        self._digests = [*map(hold, contents)]

    @classmethod
    def of(cls, value: Any) -> PickledBytes | None:
        digests = [found[KEY] for _, found in references_in(value)]
        contents = [digest.content for digest in digests if isinstance(digest, Held)]
        return cls(contents) if contents else None

    def __reduce__(self) -> tuple[Any, ...]:
        return PickledBytes, ([digest.content for digest in self._digests],)


class loading:
    """A block in which a hint loads this value, which the run has accepted."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __enter__(self) -> None:
        self._token = _loading.set(self)

    def __exit__(self, *exception: object) -> None:
        _loading.reset(self._token)

    @cached_property
    def digests(self) -> set[str]:
        return set(digests_in(self._value))


def is_being_loaded(reference: Any) -> bool:
    """Not so for one that a validator has parsed out of text, or that a task gives to a model."""
    block = _loading.get()
    return block is not None and is_reference(reference) and reference[KEY] in block.digests


def is_reference(value: Any) -> bool:
    digest = value.get(KEY) if isinstance(value, dict) else None
    return isinstance(digest, str) and re.fullmatch(DIGEST, digest) is not None


def references_in(value: Any) -> list[tuple[Path, dict[str, Any]]]:
    """Each with its path, which is made only on the way back from one."""
    found: list[tuple[Path, dict[str, Any]]] = []
    if isinstance(value, dict):
        if KEY in value and is_reference(value):
            found.append(((), value))
        items: Any = value.items()
    elif isinstance(value, list):
        items = enumerate(value)
    else:
        return found
    for key, item in items:
        if type(item) not in SCALARS:
            for path, reference in references_in(item):
                found.append(((key, *path), reference))
    return found


def digests_in(value: Any) -> list[str]:
    found = references_in(value)
    return list(dict.fromkeys(reference[KEY] for _, reference in found)) if found else []


def refuse_spelled_out(value: Any, what: str, known: Any = None) -> None:
    """Whoever could write a reference could read any run's file. Those in `known` may stay."""
    spelled = [
        (path, found) for path, found in references_in(value) if type(found[KEY]) is not Held
    ]
    if not spelled:
        return
    allowed = [found for _, found in references_in(known)]
    fix = "spells out a file's reference; from Python, give File.of(...) or Runs(store).file(...)"
    if problems := [Problem(format_path(p), fix) for p, found in spelled if found not in allowed]:
        raise InputError(f"{what} is not valid", problems)

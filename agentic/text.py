"""Wording shared by messages, logs and the terminal."""

import json
import re
import unicodedata
from bisect import bisect
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

# Control characters, line separators, bidirectional overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_COMPARED = 100


def printable(text: str) -> str:
    """The text on one line, with whatever a terminal or log would act on spelt out."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shorten(text: str, longest: int = 100) -> str:
    text = " ".join(line.strip() for line in text.split("\n"))
    return text if len(text) <= longest else text[: longest - 3] + "..."


def brief(value: Any, longest: int = 100) -> str:
    """A JSON value on one line; `...` marks a cut."""
    return shorten(json.dumps(value, ensure_ascii=False), longest)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" + "s" * (number != 1)


def suggest(wrong: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the closest known one, or the choices."""
    names = list(known)
    if (close := closest(wrong, names)) is not None:
        return f"did you mean {close!r}?"
    if not names:
        return "there are none"
    return "choose from " + ", ".join(map(repr, names[:12])) + (", ..." if names[12:] else "")


def closest(wrong: str, known: Iterable[str]) -> str | None:
    """The known name that this one looks like a slip for."""
    from difflib import get_close_matches

    if len(names := tuple(known)) > _MOST_COMPARED:
        # A large plan may have as many wrong names. A slip leaves a name's start or its end.
        forwards, backwards = _in_order(names)
        by_end = (name[::-1] for name in _around(wrong[::-1], backwards))
        names = (*_around(wrong, forwards), *by_end)
    return next(iter(get_close_matches(wrong, names, n=1)), None)


@lru_cache(maxsize=1)
def _in_order(names: tuple[str, ...]) -> tuple[list[str], list[str]]:
    return sorted(names), sorted(name[::-1] for name in names)


def _around(name: str, ordered: list[str]) -> list[str]:
    place, reach = bisect(ordered, name), _MOST_COMPARED // 4
    return ordered[max(0, place - reach) : place + reach]


def as_name(name: str | None) -> str:
    """A person's or group's name as it is compared: case, spacing and Unicode form aside."""
    return " ".join(unicodedata.normalize("NFKC", name or "").casefold().split())

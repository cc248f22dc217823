"""Wording shared by messages, logs and the terminal."""

import re
from collections.abc import Iterable

# Control characters, line separators, bidirectional overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text on one line, with whatever a terminal or log would act on spelt out."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def suggest(wrong: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the closest known one, or the choices."""
    from difflib import get_close_matches

    names = list(known)
    if close := get_close_matches(wrong, names, n=1):
        return f"did you mean {close[0]!r}?"
    if not names:
        return "there are none"
    return "choose from " + ", ".join(map(repr, names[:12])) + (", ..." if names[12:] else "")

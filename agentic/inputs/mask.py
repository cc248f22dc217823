"""Finds secrets' values in text, in the spellings that messages give them."""

from __future__ import annotations

import html
import json
import os
import re
import string
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

_ELLIPSIS = re.compile(r"(\.\.\.|…)")
_SHORTEST_PIECE = 4
_SHORTEST_CORE = 6
_BASE64 = string.ascii_letters + string.digits + "+/-_"
# Some JSON writers escape these too, to be safe inside HTML.
_WEB_SAFE = {ord(character): f"\\u{ord(character):04x}" for character in "<>&"}


class Mask:
    """Replaces each value with `[secret NAME]`. It takes pairs of a name and a value."""

    def __init__(self, secrets: Iterable[tuple[str, str]] = ()) -> None:
        self.labels: dict[str, str] = {}
        cores: set[str] = set()
        for name, value in secrets:
            inner = set(_base64_cores(value))
            self.labels |= dict.fromkeys(_spellings(value) | inner, f"[secret {name}]")
            cores |= inner
        self._cores = cores
        longest_first = sorted(self.labels, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def appears_in(self, text: str) -> bool:
        return self._pattern.search(text) is not None

    def redact(self, text: str) -> str:
        pieces: list[str] = []
        done = 0
        for found in self._pattern.finditer(text):
            before, end = text[done : found.start()], found.end()
            if found[0] in self._cores:
                # The digits on either side hold the value's first and last characters.
                before = before[:-3] + before[-3:].rstrip(_BASE64)
                end += len(after := text[end : end + 3]) - len(after.lstrip(_BASE64))
            pieces += before, self.labels[found[0]]
            done = end
        return "".join(pieces) + text[done:]

    def redact_message(self, text: str) -> str:
        """Also the two ends of a value that was shortened, as pydantic and reprlib do."""
        parts = _ELLIPSIS.split(self.redact(text))
        for at in range(1, len(parts), 2):
            before, after = parts[at - 1], parts[at + 1]
            heads = ((_overlap(before, form), label) for form, label in self.labels.items())
            tails = ((_overlap(form, after), label) for form, label in self.labels.items())
            length, label = max(heads, default=(0, ""))
            if length:
                parts[at - 1] = before[:-length] + label
            length, label = max(tails, default=(0, ""))
            if length:
                parts[at + 1] = label + after[length:]
        return "".join(parts)


def _overlap(left: str, right: str) -> int:
    """How many characters both end `left` and start `right`; 0 if too few to mean anything."""
    if len(right) < _SHORTEST_PIECE:
        return 0
    start = max(len(left) - len(right), 0)
    while (start := left.find(right[:_SHORTEST_PIECE], start)) >= 0:
        if right.startswith(left[start:]):
            return len(left) - start
        start += 1
    return 0


def _spellings(value: str) -> set[str]:
    forms = set()
    for text in (value, value.strip()):
        raw = os.fsencode(text)
        forms |= {text, repr(text)[1:-1], repr(raw)[2:-1], b64encode(raw).decode()}
        forms |= {urlsafe_b64encode(raw).decode(), raw.hex(), raw.hex().upper()}
        forms |= {quote(raw), quote(raw, safe=""), quote_plus(raw)}
        forms |= {html.escape(text), html.escape(text, quote=False)}
        for quoted in (json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]):
            forms |= {quoted, quoted.replace("/", r"\/"), quoted.translate(_WEB_SAFE)}
    return forms


def _base64_cores(value: str) -> Iterator[str]:
    """What stays of the value's base64 inside a longer text's, at each of the three alignments."""
    raw = os.fsencode(value.strip())
    for skipped in range(3):
        rest = raw[skipped:]
        if len(core := rest[: len(rest) // 3 * 3]) >= _SHORTEST_CORE:
            yield b64encode(core).decode()
            yield urlsafe_b64encode(core).decode()

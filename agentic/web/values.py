"""Values and names as a page writes them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agentic.text import printable

_CAPITALS = {"id", "url", "usd", "api", "iban", "sku", "vat"}


def visible(text: str) -> str:
    """Keeps line breaks and tabs, and spells out what would hide or reorder text."""
    return re.sub(r"[^\n\t]+", lambda found: printable(found[0]), text)


def as_json(value: Any) -> str:
    """As `visible`, but with JSON's own escapes, so that it reads back."""
    text = json.dumps(value, ensure_ascii=False, indent=2)
    hidden = (char for char in set(text) - {"\n"} if printable(char) != char)
    return text.translate({ord(char): f"\\u{ord(char):04x}" for char in hidden})


def plain(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "(none)", True: "yes", False: "no"}[value]
    if value in ("", [], {}):
        return "(empty)"
    return visible(value) if isinstance(value, str) else as_json(value)


def label_of(name: str) -> str:
    """`order_id` reads "Order ID". What is no such name, as an address, stays as it is."""
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        return visible(name) if name.strip() else "(no name)"
    words = " ".join(word.upper() if word in _CAPITALS else word for word in name.split("_"))
    return words[0].upper() + words[1:]


def differences(label: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    """The smallest parts that differ, each with its label, so that an edit is easy to see."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        parts = [] if "$file" in old else [(label_of(key), old[key], new[key]) for key in old]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        parts = [(str(n + 1), old[n], new[n]) for n in range(len(old))]
    else:
        parts = []
    # As text, since Python takes 1 and True to be equal.
    if not (changed := [part for part in parts if json.dumps(part[1]) != json.dumps(part[2])]):
        yield label, old, new
    for name, before, after in changed:
        yield from differences(f"{label}, {name}", before, after)

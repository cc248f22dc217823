"""YAML 1.2, narrowed to what JSON holds. ruamel.yaml parses; no constructor of its runs."""

import re
from collections.abc import Iterator
from typing import Any

from agentic import strict_json
from agentic.errors import InputError
from agentic.formats.source import NO_BREAK_SPACE, check_size, malformed, unreadable
from agentic.strict_json import MAX_DEPTH, NotJson, Path

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# The core schema's numbers, except that 0012 and 01.5 stay text and so keep their zeros.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*)|0o[0-7]+|0x[0-9a-fA-F]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_SYNTAX = "indent with spaces, and put quotes around text that holds : # { [ or starts with a sign"
# What all aliases together may add, in characters.
_MOST_REPEATED = 1_000_000


def parse_yaml(text: str, source: str = "the YAML text") -> Any:
    """The value, or an `InputError` that names `source` and the line. No text gives `None`."""
    return _Reader(source).read(text)


def yaml_places(text: str) -> Iterator[tuple[Path, int]]:
    """The path and line of each key and list item, in text that `parse_yaml` accepts."""
    reader = _Reader("")
    places: dict[Path, int] = {}
    reader.places = places
    reader.read(text)
    return iter(places.items())


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    return float(text) if _FLOAT.fullmatch(text) else text


class _Reader:
    def __init__(self, source: str) -> None:
        self.places: dict[Path, int] | None = None
        self._source = source
        self._events: Iterator[Any] = iter(())
        self._anchors: dict[str, Any] = {}
        self._repeated = 0

    def read(self, text: str) -> Any:
        from ruamel.yaml import YAML
        from ruamel.yaml.error import MarkedYAMLError
        from ruamel.yaml.reader import ReaderError

        from agentic.formats.yaml_scanner import MendedScanner

        check_size(len(text), self._source)
        self._check_version(text)
        yaml = YAML(typ="safe", pure=True)
        yaml.Scanner = MendedScanner
        self._events = yaml.parse(text)
        try:
            return self._only_document()
        except MarkedYAMLError as error:
            line, begun = error.problem_mark.line + 1, error.context_mark
            context = f" ({error.context} from line {begun.line + 1})" if begun else ""
            why = f"{error.problem}{context}; {_SYNTAX}"
            raise malformed(text, self._source, line, why) from None
        except ReaderError as error:
            why = f"holds the control character U+{error.character:04X}; remove it"
            raise unreadable(self._source, text.count("\n", 0, error.position) + 1, why) from None
        except InputError:
            raise
        except (ValueError, OverflowError):
            why = "has a \\U escape that is no character; use single quotes around backslashes"
            raise unreadable(self._source, None, why) from None

    def _check_version(self, text: str) -> None:
        if found := re.search(r"^\ufeff?%YAML +(?!1\.2\s)\S+", text, re.MULTILINE):
            why = f"{found[0]} reads words such as no as booleans; remove the line to use YAML 1.2"
            raise unreadable(self._source, text.count("\n", 0, found.start()) + 1, why)

    def _refusal(self, event: Any, why: str) -> Exception:
        return unreadable(self._source, event.start_mark.line + 1, why)

    def _only_document(self) -> Any:
        value = None
        for event in self._events:
            if type(event).__name__ == "DocumentStartEvent":
                found = self._value(next(self._events), ())
                if found is not None and value is not None:
                    raise self._refusal(event, "a second document starts here; keep one per file")
                value = value if found is None else found
        return value

    def _value(self, event: Any, path: Path) -> Any:
        kind = type(event).__name__
        if kind == "AliasEvent":
            return self._alias(event, path)
        self._refuse_tag(event)
        self._anchors.pop(event.anchor, None)
        if kind == "ScalarEvent":
            value = self._scalar(event, is_text=bool(event.style))
        elif len(path) >= MAX_DEPTH:
            raise self._refusal(event, f"nested past the limit of {MAX_DEPTH} levels; flatten it")
        else:
            value = self._list(path) if kind == "SequenceStartEvent" else self._mapping(path)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _refuse_tag(self, event: Any) -> None:
        if event.ctag is not None:
            raise self._refusal(event, f"the tag {event.tag} is not read; remove it, or use quotes")

    def _scalar(self, event: Any, *, is_text: bool) -> Any:
        if not event.style and (
            event.value.startswith(("\xa0", "-\xa0")) or ":\xa0" in event.value
        ):
            raise self._refusal(event, f"{NO_BREAK_SPACE}, or put quotes around the text")
        try:
            value = event.value if is_text else _plain(event.value)
            if isinstance(value, str) and not value.isascii():
                # JSON writers spell an emoji as two \u escapes, which the parser leaves apart.
                value = value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            strict_json.check(value)
        except ValueError:
            why = f"JSON cannot hold {event.value[:40]!r}; if it is text, put quotes around it"
            raise self._refusal(event, why) from None
        return value

    def _alias(self, event: Any, path: Path) -> Any:
        if event.anchor not in self._anchors:
            why = f"*{event.anchor} names no finished &anchor; if it is text, put quotes around it"
            raise self._refusal(event, why)
        value = self._anchors[event.anchor]
        self._repeated += len(strict_json.dumps(value))
        if self._repeated > _MOST_REPEATED:
            why = f"aliases repeat more than {_MOST_REPEATED:,} characters; use fewer"
            raise self._refusal(event, why)
        try:
            strict_json.check(value, MAX_DEPTH - len(path))
        except NotJson as error:
            raise self._refusal(event, error.reason) from None
        return strict_json.copy(value)

    def _place(self, event: Any, path: Path) -> Path:
        if self.places is not None:
            self.places[path] = event.start_mark.line + 1
        return path

    def _list(self, path: Path) -> list[Any]:
        items: list[Any] = []
        while type(event := next(self._events)).__name__ != "SequenceEndEvent":
            items.append(self._value(event, self._place(event, (*path, len(items)))))
        return items

    def _mapping(self, path: Path) -> dict[str, Any]:
        members: dict[str, Any] = {}
        while type(event := next(self._events)).__name__ != "MappingEndEvent":
            if type(event).__name__ != "ScalarEvent":
                raise self._refusal(event, "a key must be text; put quotes around {{ and [")
            self._refuse_tag(event)
            key = self._scalar(event, is_text=True)
            if key == "<<" and not event.style:
                raise self._refusal(event, "YAML 1.2 has no << merge; write the keys out")
            if key in members:
                raise self._refusal(event, f"the key {key!r} appears twice; keep one")
            members[key] = self._value(next(self._events), self._place(event, (*path, key)))
        return members

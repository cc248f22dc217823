"""The string formats that are checked. The list is the same whatever else is installed."""

import re
from collections.abc import Callable
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker

from agentic.inputs.patterns import is_regex

EXPECTED = {
    "date-time": "a date and time with an offset, like 2030-01-31T09:30:00Z",
    "iso-date-time": "a date and time, like 2030-01-31T09:30:00Z",
    "date": "a date, like 2030-01-31",
    "time": "a time with an offset, like 09:30:00Z",
    "iso-time": "a time, like 09:30:00",
    "duration": "an ISO 8601 duration, like P1DT12H",
    "email": "an email address",
    "hostname": "a host name",
    "ipv4": "an IPv4 address",
    "ipv6": "an IPv6 address",
    "uri": "a URI with a scheme, like https://example.com/a",
    "uri-reference": "a URI or a relative reference",
    "uuid": "a UUID, like 123e4567-e89b-12d3-a456-426614174000",
    "regex": "a regular expression",
    "json-pointer": "a JSON pointer, like /items/0",
}

_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_URI_TEXT = r'[^\x00-\x20\x7f<>"]*'
_AMOUNT = r"[0-9]+(?:[.,][0-9]+)?"
_RELAXED = re.compile(
    r"(?:(\d{4}-\d\d-\d\d)[Tt ])?(\d\d:\d\d)(:\d\d(?:\.\d+)?)?(?:[Zz]|([-+]\d\d):?(\d\d))?",
    re.ASCII,
)
_PATTERNS = {
    "duration": rf"-?P(?=.)(?:{_AMOUNT}Y)?(?:{_AMOUNT}M)?(?:{_AMOUNT}W)?(?:{_AMOUNT}D)?"
    rf"(?:T(?=.)(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?",
    "email": r"[^@\s\x00-\x1f]+@[^@\s\x00-\x1f.]+(?:\.[^@\s\x00-\x1f.]+)*",
    "hostname": rf"(?=.{{1,253}}\Z){_LABEL}(?:\.{_LABEL})*\.?",
    "uri": rf"[A-Za-z][A-Za-z0-9+.-]*:{_URI_TEXT}",
    "uri-reference": _URI_TEXT,
    "uuid": r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "json-pointer": r"(?:/(?:[^/~]|~[01])*)*",
}


def _standard(name: str) -> Callable[[str], bool]:
    conforms = Draft202012Validator.FORMAT_CHECKER.conforms
    return lambda text: not text.endswith("\n") and conforms(text, name)


def _relaxed(name: str) -> Callable[[str], bool]:
    """As people and databases write it: a space for the T, and the seconds and offset optional."""
    conforms = _standard(name)

    def test(text: str) -> bool:
        if (found := _RELAXED.fullmatch(text)) is None:
            return False
        day, minutes, seconds, hours_off, minutes_off = found.groups()
        offset = f"{hours_off}:{minutes_off}" if hours_off else "Z"
        return conforms(f"{day + 'T' if day else ''}{minutes}{seconds or ':00'}{offset}")

    return test


def _on_strings(test: Callable[[str], Any]) -> Callable[[object], bool]:
    return lambda value: not isinstance(value, str) or bool(test(value))


def _checker() -> FormatChecker:
    tests: dict[str, Callable[[str], Any]] = {
        **{name: _standard(name) for name in ("date-time", "date", "time", "ipv4", "ipv6")},
        **{name: re.compile(pattern).fullmatch for name, pattern in _PATTERNS.items()},
        "iso-date-time": _relaxed("date-time"),
        "iso-time": _relaxed("time"),
        "regex": is_regex,
    }
    checker = FormatChecker(formats=())
    for name, test in tests.items():
        checker.checks(name)(_on_strings(test))
    return checker


CHECKER = _checker()

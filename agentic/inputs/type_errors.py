"""pydantic's errors in our words, with the path and never the value, which may be secret."""

from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core.core_schema import ErrorType

from agentic.errors import Problem
from agentic.inputs import round_trip
from agentic.inputs.secret_places import NEVER_STORED
from agentic.inputs.values import Refused, json_problems
from agentic.strict_json import Path, format_path

# Errors whose message cannot quote the value.
_FROM_THE_TYPE_ALONE = set(get_args(ErrorType)) - {
    *("value_error", "assertion_error", "union_tag_invalid"),
    *("uuid_parsing", "zoneinfo_str", "import_error"),
}


def problems_of(error: ValidationError, value: Any) -> list[Problem]:
    return list(dict.fromkeys(_problem(found, value) for found in error.errors(include_url=False)))


def raised_by_validator(error: Exception, value: Any) -> Problem:
    return Problem(
        "", _without_values(f"a validator raised {type(error).__name__}: {error}", value)
    )


def locate(location: tuple[str | int, ...], value: Any) -> tuple[Path, Any]:
    """pydantic's location without the names of union branches, and what is there."""
    path: list[str | int] = []
    for step in location:
        in_list = isinstance(value, list) and isinstance(step, int) and step < len(value)
        if in_list or (isinstance(value, dict) and step in value):
            path.append(step)
            value = value[step]
    return tuple(path), value


def _problem(error: Any, value: Any) -> Problem:
    path, found = locate(error["loc"], value)
    if error["type"] == "missing":
        path = (*path, error["loc"][-1])
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if error["type"] not in _FROM_THE_TYPE_ALONE:
        message = _without_values(_without_values(message, error["input"]), found)
    return Problem(format_path(path), message)


def _without_values(message: str, value: Any) -> str:
    texts = {str(leaf) for _, leaf in round_trip.leaves(value) if leaf is not None}
    texts |= {repr(text)[1:-1] for text in texts}
    for text in sorted(texts, key=len, reverse=True):
        if len(text) >= 3:  # shorter ones are parts of ordinary words
            message = message.replace(text, "<value>")
    return message


def undumpable(value: Any, error: Exception) -> Refused:
    for path, leaf in round_trip.leaves(value):
        if isinstance(leaf, bytes) and leaf.decode(errors="ignore").encode() != leaf:
            return Refused.at(path, "these bytes are not UTF-8; hint them as pydantic.Base64Bytes")
        if isinstance(leaf, str) and (problems := json_problems(leaf)):
            return Refused.at(path, problems[0].message)
    if reason := str(error).partition("Unstorable: ")[2]:  # pydantic keeps only the text
        return Refused.at((), reason)
    if "get_secret_value" in str(error):  # plain text, in a field that is hinted as a secret
        return Refused.at((), f"one of its fields {NEVER_STORED}")
    reason = _without_values(str(error), value)
    return Refused.at((), f"cannot be written as JSON ({reason}); check it against the hint")

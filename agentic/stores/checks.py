"""What every store refuses, so that what one accepts, all accept."""

import json
from collections.abc import Collection, Sequence
from typing import Any, TypeGuard

from agentic import strict_json
from agentic.errors import AgenticError, StoreError
from agentic.stores.record import RANKS, RequestRow, RunRow

MAX_NAME = 1024
# Room for the library's own wrapping around a value that is at its limit.
MAX_PAYLOAD_DEPTH = strict_json.MAX_DEPTH + 10
LARGEST_INTEGER = 2**62


class RecordError(AgenticError, ValueError):
    """An argument to a store or to the kernel is not valid. Nothing was written."""


def check_text(text: object, what: str) -> None:
    if not isinstance(text, str):
        raise RecordError(f"{what} must be a string, not {type(text).__name__}")
    if not text:
        raise RecordError(f"{what} is empty; give at least one character")
    if "\0" in text:
        raise RecordError(f"{what} holds a NUL character; remove it")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise RecordError(f"{what} has a lone surrogate; decode it as valid Unicode") from None


def check_name(name: str, what: str) -> None:
    if type(name) is str and name.isprintable() and 0 < len(name) <= MAX_NAME:
        return
    check_text(name, what)
    if len(name) > MAX_NAME:
        raise RecordError(
            f"{what} has {len(name):,} characters, past the limit of {MAX_NAME:,}; shorten it"
        )


def check_choice(value: object, choices: Collection[str], what: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise RecordError(f"unknown {what} {value!r}; use one of {', '.join(choices)}")


def check_whole(number: object, what: str) -> None:
    if type(number) is not int or not 0 <= number <= LARGEST_INTEGER:
        raise RecordError(f"{what} must be a whole number from 0 to 2**62, not {number!r}")


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def checked_confidence(confidence: object, what: str = "confidence") -> float:
    if not (is_number(confidence) and 0 <= confidence <= 1):
        raise RecordError(f"{what} must be a number from 0 to 1, not {confidence!r}")
    return abs(float(confidence))  # SQL has no -0.0.


def checked_limit(limit: int | None) -> int:
    if limit is None:
        return LARGEST_INTEGER
    check_whole(limit, "limit")
    return limit


def checked_refs(refs: Sequence[str], what: str) -> list[str]:
    if isinstance(refs, (list, tuple)):
        try:
            "".join(refs).encode()
        except (TypeError, UnicodeEncodeError):
            pass
        else:
            return list(refs)
    raise RecordError(f"{what} must be a list of record ids, such as [record.id]")


def check_object(value: object, what: str) -> None:
    if not isinstance(value, dict):
        raise strict_json.JsonTypeError(
            f"{what} must be a dict, not {type(value).__name__}; wrap it, as in {{'value': ...}}"
        )


def encode_object(value: dict[str, Any], what: str) -> str:
    check_object(value, what)
    strict_json.check(value, MAX_PAYLOAD_DEPTH)
    return strict_json.dumps(value)


def check_run(row: RunRow) -> None:
    check_name(row.run_id, "the run id")
    check_name(row.plan, "the plan's name")
    check_name(row.status, "the run's status")
    check_whole(row.created_ms, "created_ms")
    check_whole(row.updated_ms, "updated_ms")
    if row.wake_ms is not None:
        check_whole(row.wake_ms, "wake_ms")
    if row.held_under:
        check_name(row.held_under, "held_under")
    if row.priority not in RANKS:
        raise RecordError(f"a run's priority must be 0, 1 or 2, not {row.priority!r}")
    if row.order_key is not None:
        check_name(row.order_key, "the order key")


def encode_request(row: RequestRow) -> str:
    """Check the row, and give its body as text."""
    check_name(row.id, "the request id")
    check_name(row.run_id, "the run id")
    check_whole(row.created_ms, "created_ms")
    if row.kind:
        check_name(row.kind, "the request's kind")
    if row.expires_ms is not None:
        check_whole(row.expires_ms, "expires_ms")
    return encode_object(row.body, "a request's body")


def encode_summary(run_id: str, part: str, body: dict[str, Any]) -> str:
    check_name(run_id, "the run id")
    check_text(part, "the summary's part")
    check_object(body, "a summary")
    return strict_json.dumps(body)


def feed_position(cursor: str | None) -> int:
    if cursor is None:
        return 0
    if not (isinstance(cursor, str) and cursor.isdecimal() and len(cursor) <= 18):
        raise RecordError(f"{cursor!r} is no cursor; pass one that feed() gave, or None")
    return int(cursor)


def decode_request(row: tuple[Any, ...]) -> RequestRow:
    id, run_id, is_open, created_ms, text, kind, expires_ms = row
    body = _decode(text, f"request {id!r}")
    return RequestRow(id, run_id, bool(is_open), created_ms, body, kind, expires_ms)


def decode_summary(run_id: str, text: str) -> dict[str, Any]:
    return _decode(text, f"the summary of run {run_id!r}")


def _decode(text: str, what: str) -> dict[str, Any]:
    try:
        body: dict[str, Any] = json.loads(text)
    except ValueError as error:
        raise StoreError(
            f"{what} is damaged: it is not JSON; restore the store from a backup"
        ) from error
    return body

"""The tags of stored plans, so that a hold or quota on a misspelt one does not pass for working."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from agentic.errors import InputError
from agentic.journal import names
from agentic.stores import StoreProtocol
from agentic.tasks.options import RESERVED_TAGS
from agentic.tasks.status import FINISHED_RUNS
from agentic.text import printable

_LONGEST_TAG = 1000
# Of each plan, in each status that is not finished.
_MOST_RUNS = 200
# A flow has no outline of its calls, so the first records of its newest runs are read.
_MOST_READ_RUNS, _MOST_RECORDS = 5, 500
_MOST_OFFERED = 12

logger = logging.getLogger("agentic")


@dataclass(frozen=True)
class UnknownTag:
    tag: str
    # The tags that stored plans do have, the most alike first.
    known: list[str]
    is_first_alike: bool

    @property
    def offered(self) -> list[str]:
        return self.known[:_MOST_OFFERED]

    def __str__(self) -> str:
        told = f"no stored plan has a step with the tag {self.tag!r}, so this may stop nothing"
        if not self.known:
            return f"{told}; stored plans have no tags"
        guess = f"did you mean {self.known[0]!r}? Known" if self.is_first_alike else "known"
        rest = ", ..." if self.known != self.offered else ""
        return f"{told}; {guess} tags: {', '.join(map(repr, self.offered))}{rest}"


def check_tag(tag: str) -> None:
    if not (isinstance(tag, str) and 0 < len(tag) <= _LONGEST_TAG):
        raise InputError(f'a tag must be text of 1 to {_LONGEST_TAG} characters, as in "payments"')
    if tag in RESERVED_TAGS:
        raise InputError(f"no task can have the tag {tag!r}; hold one from a task's tags=")


def unknown_tags(store: StoreProtocol, tags: Iterable[str]) -> dict[str, UnknownTag]:
    """Those of the tags that no stored plan has."""
    missing, known, stored = dict.fromkeys(tags), set(), _stored_tags(store)
    while missing and (tag := next(stored, None)) is not None:
        known.add(tag)
        missing.pop(tag, None)
    return {tag: _unknown(tag, known) for tag in missing}


def warn_if_unknown(store: StoreProtocol, tag: str) -> None:
    for unknown in unknown_tags(store, [tag]).values():
        logger.warning("Warning: %s", printable(str(unknown)))


def _unknown(tag: str, known: set[str]) -> UnknownTag:
    from difflib import SequenceMatcher

    likeness = {k: SequenceMatcher(None, tag.casefold(), k.casefold()).ratio() for k in known}
    ordered = sorted(known, key=lambda other: (-likeness[other], other))
    return UnknownTag(tag, ordered, max(likeness.values(), default=0) >= 0.6)


def _stored_tags(store: StoreProtocol) -> Iterator[str]:
    """Of each plan's newest runs: one for each way to finish, and many of the unfinished."""
    for plan, status, _ in store.count_runs():
        for row in store.list_runs(status, plan, 1 if status in FINISHED_RUNS else _MOST_RUNS):
            for step in _steps(store, row.run_id):
                yield from (*step.get("tags", ()), *step.get("tool_tags", ()))
    for plan, status, _ in store.count_runs():
        for row in store.list_runs(status, plan, _MOST_READ_RUNS):
            for record in store.read(row.run_id, 0, _MOST_RECORDS):
                if record.kind.startswith(names.TASK):
                    yield from record.payload.get("call", {}).get("step", {}).get("tags", ())


def _steps(store: StoreProtocol, run_id: str) -> Iterator[dict[str, Any]]:
    for n in range(store.count(run_id, "plans"), 0, -1):
        record = store.get(f"plans:{run_id}:{n}")
        if record is not None and record.kind == names.RUN_OUTLINE:
            yield from record.payload["graph"].values()
            return

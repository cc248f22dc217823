"""`Holds`: a stop switch for every task with a tag, in every run of a store."""

from __future__ import annotations

import builtins
import logging
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from agentic.blackboard import Kernel
from agentic.clock import as_datetime
from agentic.errors import InputError, NotFound
from agentic.intervention.decisions import check_signature
from agentic.journal import names
from agentic.stores import Record, StoreLike, open_store
from agentic.stores.fleet import repeated_if_lost
from agentic.tasks.options import RESERVED_TAGS
from agentic.tasks.status import FINISHED_RUNS
from agentic.text import suggest

TRACE = "agentic:holds"
_LONGEST_TAG = 1000
_LONGEST_REASON = 200
_PAGE = 500

logger = logging.getLogger("agentic")


@dataclass(frozen=True)
class Hold:
    """A persistent constraint in force that blocks a tag, whoever wrote it."""

    tag: str
    by: str | None
    note: str | None
    at: datetime
    # The constraint's kind, and its record.
    name: str
    record_id: str
    # The records that it cites: for a learned hold, the refusals.
    evidence: tuple[str, ...]

    @classmethod
    def of(cls, record: Record) -> Hold:
        payload, kind = record.payload, record.kind
        by, note = payload.get("by") or payload.get("source"), payload.get("note")
        if not note and "trigger" in payload and "learned_from_count" in payload:
            count = payload["learned_from_count"]
            note = f"learned from {count} refusal{'s' * (count != 1)} with {payload['trigger']}"
        elif not note and record.prov.trace_id != TRACE:
            note = f"the constraint {kind!r}, written in trace {record.prov.trace_id!r}"
        return cls(
            payload["blocks_field"],
            str(by) if by else None,
            str(note) if note else None,
            as_datetime(record.prov.ts_ms),
            kind,
            record.id,
            tuple(dict.fromkeys([*record.prov.input_refs, *record.evidence_refs])),
        )

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "at": self.at.isoformat(), "evidence": list(self.evidence)}

    def task_note(self) -> str:
        """Short, since every task that it holds stores a copy."""
        why = self.note or "no reason given"
        why = why if len(why) <= _LONGEST_REASON else why[: _LONGEST_REASON - 3] + "..."
        command = shlex.join(["agentic", "release", *["--"] * self.tag.startswith("-"), self.tag])
        return f"{self.tag} is held by {self.by or 'someone'} ({why}); `{command}` lifts it"


class Holds:
    def __init__(self, store: StoreLike = None) -> None:
        self.store = open_store(store)
        self._kernel = Kernel(store=self.store)

    def list(self) -> builtins.list[Hold]:
        """Those in force, oldest first. Several may block one tag."""
        records = self._kernel.constraints_in_force()
        return [Hold.of(r) for r in records if isinstance(r.payload.get("blocks_field"), str)]

    @repeated_if_lost
    def hold(self, tag: str, *, by: str | None = None, note: str | None = None) -> Hold:
        """Keep tasks with this tag from starting. Holding it again gives the first hold."""
        check_tag(tag)
        check_signature(by, note)
        name = f"hold:{tag}"
        with self.store.transaction(TRACE):
            hold = next((h for h in self.list() if (h.name, h.tag) == (name, tag)), None)
            if hold is None:
                payload = {"enabled": True, "blocks_field": tag, "by": by, "note": note}
                hold = Hold.of(self._write(name, payload))
        self._warn_if_unused(tag)
        return hold

    @repeated_if_lost
    def release(
        self, tag: str, *, by: str | None = None, note: str | None = None
    ) -> builtins.list[Hold]:
        """Lift every hold on the tag, and give them."""
        check_signature(by, note)
        with self.store.transaction(TRACE):
            holds = self.list()
            if not (lifted := [hold for hold in holds if hold.tag == tag]):
                hint = suggest(str(tag), dict.fromkeys(hold.tag for hold in holds))
                raise NotFound(f"there is no hold on {tag!r}; {hint}")
            # A newer record, not an invalidation: other traces' chains stay as they are, and a
            # learner sees that the refusals so far were overruled.
            payload = {"enabled": False, "blocks_field": tag, "by": by, "note": note}
            for hold in lifted:
                self._write(hold.name, payload, hold.record_id)
        return lifted

    def _write(self, name: str, payload: dict[str, Any], *cited: str) -> Record:
        return self._kernel.write(
            "symbolic_validator",
            "constraints",
            "COMMIT",
            name,
            payload,
            TRACE,
            input_refs=cited,
            scope="persistent",
        )

    def _warn_if_unused(self, tag: str) -> None:
        seen: set[str] = set()
        for stored in self._stored_tags():
            if stored == tag:
                return
            seen.add(stored)
        hint = f"; {suggest(tag, sorted(seen))}" if seen else ""
        logger.warning("The tag %r is held, but no stored plan has a step with it%s", tag, hint)

    def _stored_tags(self) -> Iterator[str]:
        """Of each plan's latest run, and of every run that has not finished."""
        plans, last = set(), None
        while rows := self.store.list_runs(None, None, _PAGE, last):
            for row in rows:
                if row.plan in plans and row.status in FINISHED_RUNS:
                    continue
                for step in self._steps(row.run_id):
                    plans.add(row.plan)
                    yield from step.get("tags", ())
            last = rows[-1]

    def _steps(self, run_id: str) -> Iterator[dict[str, Any]]:
        for n in range(self.store.count(run_id, "plans"), 0, -1):
            record = self.store.get(f"plans:{run_id}:{n}")
            if record is not None and record.kind == names.RUN_OUTLINE:
                yield from record.payload["graph"].values()
                return


def check_tag(tag: str) -> None:
    if not (isinstance(tag, str) and 0 < len(tag) <= _LONGEST_TAG):
        raise InputError(f'a tag must be text of 1 to {_LONGEST_TAG} characters, as in "payments"')
    if tag in RESERVED_TAGS:
        raise InputError(f"no task can have the tag {tag!r}; hold one from a task's tags=")

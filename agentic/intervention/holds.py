"""`Holds`: a stop switch for every task with a tag, in every run of a store."""

from __future__ import annotations

import builtins
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, count
from typing import Any

from agentic.blackboard import Kernel
from agentic.clock import as_datetime
from agentic.errors import InputError, NotFound
from agentic.intervention.decisions import check_signature
from agentic.intervention.tags import check_tag, warn_if_unknown
from agentic.stores import Record, StoreLike, StoreProtocol, open_store
from agentic.stores.fleet import repeated_if_lost
from agentic.tasks.state import TaskState
from agentic.text import suggest

TRACE = "agentic:holds"
_LONGEST_REASON = 200


@dataclass(frozen=True)
class Hold:
    """A persistent constraint in force that blocks a tag, whoever wrote it."""

    tag: str
    """No task with this tag starts."""
    by: str | None
    """Who placed it."""
    note: str | None
    """Why."""
    at: datetime
    """When, in UTC."""
    name: str
    """The kind of its constraint."""
    record_id: str
    """Its constraint's record, which `release(only=)` takes."""
    evidence: tuple[str, ...]
    """The records that it cites: for a learned hold, the refusals."""

    @classmethod
    def of(cls, record: Record) -> Hold:
        """Internal: from its constraint."""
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
        """Its fields, as JSON."""
        return {**vars(self), "at": self.at.isoformat(), "evidence": list(self.evidence)}

    def task_note(self) -> str:
        """Short, since every task that it holds stores a copy."""
        why = self.note or "no reason given"
        why = why if len(why) <= _LONGEST_REASON else why[: _LONGEST_REASON - 3] + "..."
        command = shlex.join(["agentic", "release", *["--"] * self.tag.startswith("-"), self.tag])
        return f"{self.tag} is held by {self.by or 'someone'} ({why}); `{command}` lifts it"


class Holds:
    """A stop switch for every task with a tag, in every run of a store."""

    def __init__(self, store: StoreLike = None) -> None:
        self.store = open_store(store)
        """The store that it acts on."""
        self._kernel = Kernel(store=self.store)

    def list(self) -> builtins.list[Hold]:
        """Those in force, oldest first. Several may block one tag."""
        records = self._kernel.constraints_in_force()
        return [Hold.of(r) for r in records if isinstance(r.payload.get("blocks_field"), str)]

    @repeated_if_lost
    def hold(self, tag: str, *, by: str | None = None, note: str | None = None) -> Hold:
        """Keep tasks with this tag from starting. Each person's hold, and each reason, is kept."""
        check_tag(tag)
        check_signature(by, note)
        with self.store.transaction(TRACE):
            taken = {record.kind: record for record in self._kernel.constraints_in_force()}
            ours = (Hold.of(record) for record in taken.values() if record.prov.trace_id == TRACE)
            wanted = (tag, by or None, note or None)
            if (hold := next((h for h in ours if (h.tag, h.by, h.note) == wanted), None)) is None:
                # A constraint replaces the last of its kind, so each hold needs a kind of its own.
                kinds = chain([f"hold:{tag}"], (f"hold#{n}:{tag}" for n in count(2)))
                payload = {"enabled": True, "blocks_field": tag, "by": by, "note": note}
                hold = Hold.of(self._write(next(k for k in kinds if k not in taken), payload))
        warn_if_unknown(self.store, tag)
        return hold

    @repeated_if_lost
    def release(
        self,
        tag: str,
        *,
        only: Collection[str] | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> builtins.list[Hold]:
        """Lift and give the holds on the tag: all, or `only` those with these `record_id`s."""
        check_signature(by, note)
        if only is not None and (isinstance(only, str) or not only):
            raise InputError("only must list one or more holds by their record_id")
        with self.store.transaction(TRACE):
            holds = self.list()
            if not (on_tag := [hold for hold in holds if hold.tag == tag]):
                hint = suggest(str(tag), dict.fromkeys(hold.tag for hold in holds))
                raise NotFound(f"there is no hold on {tag!r}; {hint}")
            if not (lifted := [hold for hold in on_tag if only is None or hold.record_id in only]):
                others = ", ".join(f"{h.by or 'someone'} ({h.record_id})" for h in on_tag)
                raise NotFound(
                    f"that hold is not in force, so nothing was lifted; {tag!r} is held by {others}"
                )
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


def hold_note(store: StoreProtocol, task: TaskState) -> str | None:
    """A held task's note as of now: the stored one stays until its run is next driven."""
    if task.hold is None or (tag := tag_of(store, task.hold)) is None:
        return task.note
    if hold := next((hold for hold in Holds(store).list() if hold.tag == tag), None):
        return hold.task_note()
    return f"the hold on {tag} was lifted, so it starts when the run is next driven"


def tag_of(store: StoreProtocol, record_id: str) -> str | None:
    """None for a constraint of the run's own."""
    record = store.get(record_id)
    return record.payload.get("blocks_field") if record and record.scope == "persistent" else None

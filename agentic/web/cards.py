"""`Card`: one request as the inbox shows it, with what was typed into it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from agentic.errors import AgenticError, InputError, NotAllowed, NotFound, RequestClosed
from agentic.intervention import decisions
from agentic.intervention.lead_up import lead_up
from agentic.journal import links
from agentic.journal.request import Request
from agentic.reading import story
from agentic.reading.edits import Edit, earlier_edits
from agentic.reading.transcript import Said, is_models_call, said_before
from agentic.stores import RequestRow, StoreProtocol
from agentic.web.desk import UsersDesk
from agentic.web.fields import (
    Field,
    answer_fields,
    answer_value,
    changed_values,
    fill,
    parameter_fields,
)

_MOST_SOURCES = 5
_LEAD_UP_RECORDS = 200


class Card:
    def __init__(self, store: StoreProtocol, row: RequestRow, form: Mapping[str, str]) -> None:
        self._store, self._row = store, row
        self.request = request = Request.of(links.with_parameters(store, row).body)
        self.fields: list[Field] = []
        self.answer: list[Field] = []
        if request.kind != "question":
            secrets = {path[0] for path in row.body.get("secrets", ())}
            prefix = f"{row.id}.p"
            self.fields = parameter_fields(prefix, request.schema, request.parameters, secrets)
        if "answer" in request.actions:
            self.answer = answer_fields(f"{row.id}.a", request.answer_schema)
        fill(self.fields + self.answer, form)
        self.note = form.get(f"{row.id}.note", "")
        self.is_selected = f"{row.id}.selected" in form
        # With a late result, a box that was ticked before it came counts for nothing.
        self.can_force = request.may_be_running and not request.late and "retry" in request.actions
        self._is_forced = self.can_force and f"{row.id}.force" in form
        self._may_discard = f"{row.id}.discard" in form
        self.would_drop = False
        self.errors: list[str] = []
        self.is_refused = False

    @property
    def typed(self) -> list[Field]:
        return [one for one in self.fields + self.answer if one.is_changed]

    @property
    def has_typing(self) -> bool:
        return bool(self.note or self.typed)

    @property
    def actions(self) -> list[str]:
        """In the order of their buttons. One that may repeat an effect is never the first."""
        return sorted(self.request.actions, key=lambda action: action == "retry")

    @property
    def main_action(self) -> str | None:
        """The button that stands out, which never starts a task for a second time."""
        if self.request.kind == "approval":
            # Any other wording says why this start may be a repeat, or what is wrong with it.
            return "approve" if not self.request.warns else None
        return None if self.request.kind in ("failure", "budget") else "answer"

    @cached_property
    def earlier_edits(self) -> list[Edit]:
        return earlier_edits(self._store, self.request)

    @cached_property
    def said_before(self) -> list[Said]:
        return said_before(self._store, self.request)

    @cached_property
    def closed(self) -> str | None:
        """How it was closed, and by whom."""
        try:
            decisions.require_open(self._row, self._store.clock.now_ms())
        except RequestClosed as error:
            return str(error)
        return None

    @cached_property
    def sources(self) -> list[str]:
        """What the task read, in sentences. For a model's call, that is `said_before`."""
        if is_models_call(self._store, self.request):
            return []
        kind = decisions.record_kind(self._row)
        own = self._store.read_kind(self.request.run_id, kind)
        cited = next((r.prov.input_refs for r in reversed(own) if r.prov.input_refs), ())
        records = filter(None, map(self._store.get, cited[: _MOST_SOURCES + 1]))
        others = links.made_whole(self._store, (r for r in records if r.kind != kind))
        return [story.sentence(record, {}) for record in others]

    @cached_property
    def anomalies(self) -> list[dict[str, Any]]:
        """The failures in the run that led up to this one."""
        if self.request.kind not in ("failure", "unknown"):
            return []
        try:
            phases = lead_up(self._store, self._row, _LEAD_UP_RECORDS).phase_results
        except NotFound:  # pruned since it was listed
            return []
        return [
            {"at": p.recorded_at, "task": p.output.get("task_id", ""), **p.output["anomaly"]}
            for p in phases
            if p.output.get("anomaly")
        ]

    def decide(self, action: str, desk: UsersDesk) -> None:
        """On a refusal, each problem is also left beside its field."""
        fields = self.answer if action == "answer" else self.fields
        try:
            decisions.require_open(self._row, self._store.clock.now_ms())
            if action not in self.request.actions:
                raise InputError(f"This request takes {' or '.join(self.request.actions)}.")
            self._refuse_to_drop_typing(action)
            given = []
            if action in ("approve", "retry", "answer"):
                given = [answer_value(fields) if action == "answer" else changed_values(fields)]
            forced = {"force": True} if action == "retry" and self._is_forced else {}
            desk.decide(action, self.request.id, *given, note=self.note or None, **forced)
        except (RequestClosed, NotAllowed) as error:
            self.is_refused, self.closed = True, str(error)
            raise
        except InputError as error:
            self.is_refused = True
            for problem in error.problems:
                if owner := next((one for one in fields if one.owns(problem)), None):
                    owner.refuse(problem)
                else:
                    self.errors.append(str(problem))
            raise
        except AgenticError as error:
            self.is_refused = True
            self.errors.append(str(error))
            raise

    def _refuse_to_drop_typing(self, action: str) -> None:
        taken = {"answer": self.answer, "approve": self.fields, "retry": self.fields}.get(
            action, []
        )
        if self._may_discard or not (lost := [one for one in self.typed if one not in taken]):
            return
        self.would_drop = True
        what = "the answer that you typed" if lost[0] in self.answer else "your edit"
        raise InputError(
            f"{action.capitalize()} would drop {what}, so nothing was decided. "
            "Press the button that takes it, or tick the box to discard it."
        )

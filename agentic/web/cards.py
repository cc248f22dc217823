"""`Card`: one request as the inbox shows it, with what was typed into it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from agentic.errors import InputError, NotFound, RequestClosed
from agentic.intervention import decisions
from agentic.intervention.lead_up import lead_up
from agentic.intervention.portal import HumanInterventionPortal
from agentic.journal import names
from agentic.journal.request import Request
from agentic.reading import story
from agentic.stores import RequestRow, StoreProtocol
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
        self.request = request = Request.of(row.body)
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
        self.errors: list[str] = []
        self.is_refused = False

    @property
    def has_typing(self) -> bool:
        return bool(self.note) or any(one.is_changed for one in self.fields + self.answer)

    @property
    def earlier_edits(self) -> list[str]:
        return list(self._row.body.get("edits", ()))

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
        """What the task read, in sentences."""
        kind = names.TASK + self.request.task_id
        own = self._store.read_kind(self.request.run_id, kind)
        cited = next((r.prov.input_refs for r in reversed(own) if r.prov.input_refs), ())
        records = filter(None, map(self._store.get, cited[: _MOST_SOURCES + 1]))
        return [story.sentence(record, {}) for record in records if record.kind != kind]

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

    def decide(self, action: str, by: str) -> None:
        """On a refusal, each problem is also left beside its field."""
        fields = self.answer if action == "answer" else self.fields
        try:
            decisions.require_open(self._row, self._store.clock.now_ms())
            if action not in self.request.actions:
                raise InputError(f"This request takes {' or '.join(self.request.actions)}.")
            given = []
            if action in ("approve", "retry", "answer"):
                given = [answer_value(fields) if action == "answer" else changed_values(fields)]
            resolve = getattr(HumanInterventionPortal(self._store), action)
            resolve(self.request.id, *given, by=by, note=self.note or None)
        except RequestClosed as error:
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

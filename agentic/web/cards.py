"""`Card`: one request as the inbox shows it, with what was typed into it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from agentic.errors import AgenticError, InputError, NotFound, RequestClosed
from agentic.intervention import decisions, routing
from agentic.intervention.lead_up import lead_up
from agentic.journal import links
from agentic.reading import story
from agentic.reading.edits import Edit, earlier_edits
from agentic.reading.task_detail import Excerpt
from agentic.reading.transcript import Said, is_models_call, said_before
from agentic.stores import RequestRow
from agentic.text import as_name
from agentic.web import wording
from agentic.web.desk import UsersDesk
from agentic.web.fields.field import Field
from agentic.web.fields.forms import (
    Mistyped,
    answer_field,
    answer_value,
    changed_values,
    parameter_fields,
)
from agentic.web.fields.shape import ABSENT
from agentic.web.values import label_of

_MOST_SOURCES = 5
_LEAD_UP_RECORDS = 200


class Card:
    def __init__(self, desk: UsersDesk, row: RequestRow, form: Mapping[str, str]) -> None:
        self._desk, self._store, self._row = desk, desk.store, row
        self.request = request = desk.whole(row)
        self.may_decide = desk.may_decide(row)
        self.fields = self._parameter_fields(form) if request.kind != "question" else []
        self.answer = self._answer_field(form) if "answer" in request.actions else None
        self.note = form.get(f"{row.id}.note", "")
        self.is_selected = f"{row.id}.selected" in form
        # With a late result, a box that was ticked before it came counts for nothing.
        self.can_force = request.may_be_running and not request.late and "retry" in request.actions
        self.is_forced = self.can_force and f"{row.id}.force" in form
        self.may_discard = f"{row.id}.discard" in form
        self.would_drop = False
        self.errors: list[str] = []
        self.is_refused = False

    def _parameter_fields(self, form: Mapping[str, str]) -> list[Field]:
        request = self.request
        # After a cancel, an edit that was typed before it must still be seen, to be discarded.
        is_posted = any(name.startswith(f"{request.id}.p") for name in form)
        is_editable = self.may_decide and (is_posted or request.may_retry)
        return parameter_fields(
            f"{request.id}.p",
            request.schema,
            request.parameters,
            form,
            secrets={path[0] for path in self._row.body.get("secrets", ())},
            editable=request.editable if is_editable else (),
        )

    def _answer_field(self, form: Mapping[str, str]) -> Field:
        request = self.request
        given = ABSENT if request.suggestion is None else request.suggestion
        if request.refused:
            given = request.refused["output"]
        label = "Result" if request.refused else "Your answer"
        return answer_field(f"{request.id}.a0", label, request.answer_schema, form, given)

    def _taken_by(self, action: str) -> list[Field]:
        if action == "answer" and self.answer:
            return [self.answer]
        return self.fields if action in ("approve", "retry") else []

    @property
    def typed(self) -> list[Field]:
        return [one for one in self.fields + self._taken_by("answer") if one.is_changed]

    @property
    def goal(self) -> str:
        return str(self._desk.outline(self.request.run_id)["goal"])

    @property
    def consequences(self) -> dict[str, str]:
        request, on_expiry = self.request, self._row.body.get("on_expiry", {})
        graph = self._desk.outline(request.run_id)["graph"]
        is_call = Excerpt(self._store, request.run_id, request.task_id).task.call is not None
        return wording.consequences(request, self.actions, graph, on_expiry, is_call)

    @property
    def process(self) -> str | None:
        return wording.process(self.request)

    @property
    def addressees(self) -> list[str] | None:
        return routing.addressees(self._row.body.get("routing", {}), self._store.clock.now_ms())

    @property
    def has_escalated(self) -> bool:
        return self.request.escalated or (not self.closed and self.addressees != self.request.to)

    @property
    def has_approved(self) -> bool:
        return as_name(self._desk.user.name) in (as_name(v["by"]) for v in self.request.approvals)

    def label(self, key: str) -> str:
        return next((one.label for one in self.fields if one.spot.path == (key,)), label_of(key))

    def button(self, action: str) -> str:
        is_acceptance = action == "answer" and self.request.refused
        return "Accept the result" if is_acceptance else action.capitalize()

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
            return "approve" if not (self.request.warns or self.has_approved) else None
        return None if self.request.kind in ("failure", "budget") else "answer"

    @cached_property
    def earlier_edits(self) -> list[Edit]:
        return earlier_edits(self._store, self.request)

    @property
    def _shows_the_run(self) -> bool:
        """Other tasks' records are not for someone who has only the inbox."""
        return not self._desk.user.inbox_only

    @cached_property
    def said_before(self) -> list[Said]:
        return said_before(self._store, self.request) if self._shows_the_run else []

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
        if not self._shows_the_run or is_models_call(self._store, self.request):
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
        if self.request.kind not in ("failure", "unknown") or not self._shows_the_run:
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

    def decide(self, action: str, reason: str = "") -> None:
        """On a refusal, each problem is also left beside its field."""
        fields = self._taken_by(action)
        note = "\n".join(dict.fromkeys(filter(str.strip, (self.note, reason))))
        try:
            decisions.require_open(self._row, self._store.clock.now_ms())
            if action not in self.request.actions:
                raise InputError(f"This request takes {' or '.join(self.request.actions)}.")
            self._refuse_to_drop_typing(action)
            given = []
            if action in ("approve", "retry", "answer"):
                given = [answer_value(*fields) if action == "answer" else changed_values(fields)]
            forced = {"force": True} if action == "retry" and self.is_forced else {}
            self._desk.decide(action, self.request.id, *given, note=note or None, **forced)
        except RequestClosed as error:
            self.is_refused, self.closed = True, str(error)
            raise
        except Mistyped:
            self.is_refused = True
            raise
        except InputError as error:
            self.is_refused = True
            for problem in error.problems:
                if not any(one.take(problem) for one in fields):
                    self.errors.append(str(problem))
            raise
        except AgenticError as error:
            self.is_refused = True
            self.errors.append(str(error))
            raise

    def _refuse_to_drop_typing(self, action: str) -> None:
        taken = self._taken_by(action)
        if self.may_discard or not (lost := [one for one in self.typed if one not in taken]):
            return
        self.would_drop = True
        what = "the answer that you typed" if lost[0] is self.answer else "your edit"
        raise InputError(
            f"{action.capitalize()} would drop {what}, so nothing was decided. "
            "Press the button that takes it, or tick the box to discard it."
        )

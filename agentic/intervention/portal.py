"""`HumanInterventionPortal`: the inbox, from any process and without the plan's code."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

from agentic.arguments import is_count
from agentic.durations import Seconds
from agentic.errors import InputError
from agentic.files.run_files import RunFiles
from agentic.intervention import cancel, decisions, finding, first_start
from agentic.intervention.checking import checked_answer, checked_edits
from agentic.intervention.lead_up import LeadUp, lead_up
from agentic.intervention.routing import Groups, Person, checked_groups
from agentic.journal import changes, links
from agentic.journal.request import Request
from agentic.stores import RequestRow, StoreLike, StoreProtocol, open_store
from agentic.stores.fleet import repeated_if_lost
from agentic.tasks.state import Change, TaskState
from agentic.tasks.task import Task
from agentic.text import as_name


class HumanInterventionPortal:
    """Lists and resolves requests. As a run's observer, it calls `notify` with each new one.

    Each resolving method gives the request as it then stands.
    """

    def __init__(
        self, store: StoreLike = None, notify: Callable[[Request], Any] | None = None
    ) -> None:
        self._store_given = store
        self._notify = notify

    @cached_property
    def store(self) -> StoreProtocol:
        """The store that it acts on."""
        return open_store(self._store_given)

    @staticmethod
    def on_intervention_requested(
        task: TaskState, store: StoreProtocol, request: dict[str, Any]
    ) -> None:
        """Every run's journal sends this while it commits a request: put it in the inbox."""
        store.put_request(decisions.row_for(request))

    def update(self, event_type: str, task: Task, *args: Any) -> Any:
        """As an observer: call `notify` with each new request."""
        if event_type == "intervention_requested" and self._notify is not None:
            return self._notify(args[0])
        return None

    def pending(
        self,
        run_id: str | None = None,
        *,
        plan: str | None = None,
        by: str | None = None,
        groups: Groups = (),
        limit: int | None = None,
        after: str | None = None,
    ) -> list[Request]:
        """The open requests, oldest first; with `by`, those that this person may decide.

        `after` is the id of the previous page's last.
        """
        self._check_filters(plan, by, after)
        person = Person(by, checked_groups(groups))
        if by is None and person.groups:
            raise InputError('groups are a person\'s, so give by= too, as in by="ann"')
        rows = finding.open_rows(
            self.store, run_id, plan, None if by is None else person, limit, after
        )
        return [self._whole(row) for row in rows]

    def history(
        self,
        *,
        since: datetime | Seconds | None = None,
        until: datetime | Seconds | None = None,
        plan: str | None = None,
        by: str | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> list[Request]:
        """The requests that closed from `since` and before `until`, last closed first.

        A time is a datetime or an age. `by` matches whoever decided, and any approver.
        """
        self._check_filters(plan, by, after)
        rows = finding.closed_rows(self.store, since, until, plan, by, limit, after)
        return [self._whole(row) for row in rows]

    def _whole(self, row: RequestRow) -> Request:
        return Request.of(links.with_parameters(self.store, row).body)

    def _check_filters(self, plan: str | None, by: str | None, after: str | None) -> None:
        decisions.check_signature(by, None)
        if plan is not None and not (isinstance(plan, str) and plan.isprintable()):
            raise InputError(f"plan must be a plan's name, not {plan!r}")
        if after is not None:
            decisions.find_request(self.store, after)

    def get(self, id: str) -> Request:
        """A request, open or not."""
        return Request.of(decisions.find_request(self.store, id).body)

    def since_anomaly(self, id: str, *, search: int | None = None) -> LeadUp:
        """The run from its first anomaly up to this request: at most 12 phases, without values.

        It reads the run up to there, or with `search` only the last so many records.
        """
        if search is not None and not is_count(search):
            raise InputError(f"search must be a number of records, 1 or more, not {search!r}")
        return lead_up(self.store, decisions.find_request(self.store, id), search)

    def approve(
        self,
        id: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        by: str | None = None,
        groups: Groups = (),
        note: str | None = None,
    ) -> Request:
        """Let the task start, with `parameters` merged over its own.

        For a `budget` request they are the higher limits.
        Where more approvers are needed, an edit gives the request that replaces this one.
        """
        return self._resolve(
            id, "approve", by, groups, note, lambda body: checked_edits(body, parameters)
        )

    def reject(
        self, id: str, *, by: str | None = None, groups: Groups = (), note: str | None = None
    ) -> Request:
        """Refuse an approval, a question or a higher budget."""
        return self._resolve(id, "reject", by, groups, note)

    def answer(
        self,
        id: str,
        value: Any,
        *,
        by: str | None = None,
        groups: Groups = (),
        note: str | None = None,
    ) -> Request:
        """Answer a question, or give the output of a task that failed or was cut off."""
        return self._resolve(
            id, "answer", by, groups, note, lambda body: {"value": checked_answer(body, value)}
        )

    def retry(
        self,
        id: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        by: str | None = None,
        groups: Groups = (),
        note: str | None = None,
        force: bool = False,
    ) -> Request:
        """Start the task again. Without `force`, refused while its first start may still run."""
        if not isinstance(force, bool):
            raise InputError(f"force must be True or False, not {force!r}")
        forced = {"force": True} if force else {}
        return self._resolve(
            id, "retry", by, groups, note, lambda body: checked_edits(body, parameters) | forced
        )

    def skip(
        self, id: str, *, by: str | None = None, groups: Groups = (), note: str | None = None
    ) -> Request:
        """Leave out a task that failed, or whose outcome is unknown."""
        return self._resolve(id, "skip", by, groups, note)

    @repeated_if_lost
    def _resolve(
        self,
        id: str,
        action: str,
        by: str | None,
        groups: Groups,
        note: str | None,
        validated: Callable[[dict[str, Any]], dict[str, Any]] = lambda body: {},
    ) -> Request:
        store = self.store
        row = decisions.find_request(store, id)
        decisions.require_fit(row, action, store.clock.now_ms())
        decisions.check_signature(by, note)
        person = Person(by, checked_groups(groups))
        person.require_allowed(row.body, store.clock.now_ms())
        # Outside the transaction: under one id, the parameters and schemas never change.
        given = validated(row.body)
        if action == "retry" and "force" not in given:
            first_start.require_over(store, row)
        elif action == "approve":
            first_start.require_none_beside(store, row)
        RunFiles.of(store, row.run_id).keep(given)
        with store.transaction(row.run_id):
            row = decisions.find_request(store, id)
            decisions.require_fit(row, action, store.clock.now_ms())
            decision = decisions.decision(store, row, action, by, note)
            if person.groups:
                decision["groups"] = list(person.groups)
            change = _change(row, decision, given)
            decisions.record(store, row, change)
        if row.body.get("run_cancelled"):
            cancel.end_tasks_unless_driven(store, row.run_id)
        return Request.of(change["request"] or {**row.body, "resolution": change["decision"]})


def _change(row: RequestRow, decision: dict[str, Any], given: dict[str, Any]) -> Change:
    body = row.body
    parameters = given.pop("parameters", None)
    change: Change = {**changes.decided(decision | given), "note": decision["note"]}
    if parameters is not None:
        change["parameters"], change["edits"] = parameters, body.get("edits", {}) | given["edits"]
    if decision["action"] != "approve":
        return change
    # An edit voids the approvals of the old parameters. The editor approves the new ones.
    approvals = [*(body.get("approvals", []) if parameters is None else []), _vote(body, decision)]
    if parameters is None and len({as_name(vote["by"]) for vote in approvals}) < len(approvals):
        raise InputError(f"{decision['by']} has already approved {row.id}; it needs someone else")
    if len(approvals) >= body.get("count", 1):
        change["decision"]["approvals"] = approvals
        return change
    if parameters is None:
        return changes.request_updated({**body, "approvals": approvals})
    successor = decisions.new_request_id()
    change["decision"] |= {"action": "edit", "replaced_by": successor}
    edited: dict[str, Any] = {"edits": change["edits"], "parameters": change.pop("parameters")}
    if "words" in body:
        # They were made from the old values, and the code that made them is not here.
        changed = ", ".join(change["edits"])
        edited["question"] = f"Edited: {changed}. Check the values. It first asked: {body['words']}"
    # Expiry approves no edit.
    kept = {
        name: value
        for name, value in body.items()
        if name not in ("on_expiry", links.PARAMETERS_IN)
    }
    change["request"] = kept | {"id": successor, "approvals": approvals, "edited": True, **edited}
    return change


def _vote(body: dict[str, Any], decision: dict[str, Any]) -> dict[str, Any]:
    if body.get("count", 1) > 1 and not as_name(decision["by"]):
        raise InputError(f"request {body['id']} needs {body['count']} people; give a name with by=")
    return {key: decision[key] for key in ("by", "note", "at", "groups") if key in decision}

"""The request that puts a drafted plan to people."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agentic.errors import PlanError
from agentic.journal.request import Request
from agentic.planner.checking import checked_plan
from agentic.planner.wording import describe
from agentic.tasks.approval import Approval
from agentic.tasks.definition import AnyDefinition

_QUESTION = "A model drafted this plan. Approve it?"


def same_people(rejected: Request) -> dict[str, Any]:
    """Who was asked about a draft, and so must be asked about the next."""
    return {name: getattr(rejected, name) for name in ("count", "to", "not_by", "editable")}


def asking(
    approve: bool | Approval, people: dict[str, Any] | None, catalog: Mapping[str, AnyDefinition]
) -> Approval | None:
    """The approval, with the plan in words after its question. `people` is given for a redraft."""
    if approve is False:
        return None
    given = Approval() if approve is True else approve

    def question(parameters: dict[str, Any]) -> str:
        own = given.question(parameters) if callable(given.question) else given.question
        document, inputs = parameters["document"], parameters["inputs"]
        try:
            checked_plan(document, inputs, catalog)
        except PlanError:
            return "The plan is not valid as it stands. Edit it, or reject it."
        return f"{own or _QUESTION}\n{describe(document, inputs, catalog)}"

    approval = replace(given, question=question)
    if people is None:
        return approval
    # A resume may lack the first call's `Approval`. And once a person has said no, neither a
    # predicate nor silence says yes.
    kept = {name: value for name, value in people.items() if getattr(given, name) is None}
    count = max(given.count, people["count"])
    return replace(approval, **kept, count=count, when=None, on_expiry="reject")

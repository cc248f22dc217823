"""Working out who decides about a task, from the parameters that they would decide on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.errors import InputError
from agentic.inputs.hints import to_json
from agentic.intervention import decisions
from agentic.intervention.routing import Person, timed
from agentic.tasks.asking import ROUTING, RoutingError, worked_out
from agentic.tasks.definition import AnyDefinition

if TYPE_CHECKING:
    from agentic.engine.node import Node
    from agentic.engine.start import Start


def of_task(
    node: Node,
    definition: AnyDefinition | None,
    parameters: Mapping[str, Any],
    secrets: Sequence[Sequence[str | int]] | None,
) -> dict[str, Any] | None:
    """For any of its requests. Code that has lost its approval leaves the last routing in force."""
    if definition is None or definition.options.approval is None:
        return node.state.routing
    return node.inherited_routing | options(ROUTING, node, definition, parameters, secrets) or None


def of_start(start: Start) -> dict[str, Any] | None:
    return of_task(start.node, start.definition, start.parameters, start.secrets)


def options(
    names: Iterable[str],
    node: Node,
    definition: AnyDefinition,
    parameters: Mapping[str, Any],
    secrets: Sequence[Sequence[str | int]] | None,
) -> dict[str, Any]:
    """The values of those of these options that its approval has."""

    def typed() -> dict[str, Any]:
        try:
            return definition.function.typed_parameters(parameters, secrets or ())
        except InputError:
            # People are also asked about parameters that were refused.
            return {name: strict_json.copy(value) for name, value in parameters.items()}

    approval = definition.options.approval
    return as_stored(worked_out(approval.given(names) if approval else {}, typed, node.id), node)


def as_stored(values: dict[str, Any], node: Node) -> dict[str, Any]:
    what = f"the request of task {node.id!r}"
    try:
        stored: dict[str, Any] = to_json(values, what=what)
        strict_json.check_size(stored, what)
    except ValueError as error:
        raise RoutingError(str(error)) from None
    return stored


def is_decided_by_the_right_people(start: Start, decision: dict[str, Any]) -> bool:
    """A request is routed by the parameters that it opened with, and an edit changes those."""
    if not start.node.state.edits:
        return True
    request = decisions.find_request(start.node.journal.store, decision["request"]).body
    if not (decision.get("edits") or request.get("edited")):
        return True
    routing = timed(of_start(start), request["created_ms"]) or {}
    return all(
        Person(vote["by"], tuple(vote.get("groups", ()))).may_decide(
            routing, round(datetime.fromisoformat(vote["at"]).timestamp() * 1000)
        )
        for vote in decision.get("approvals", [decision])
    )

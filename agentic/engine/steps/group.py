"""Opening and closing the steps that have members: fan-outs, loops and sub-plans."""

from __future__ import annotations

from typing import Any

from agentic import strict_json
from agentic.engine.live import MAX_TASKS, LiveRun, sources_of
from agentic.engine.node import End, Node
from agentic.engine.parameters import Resolved
from agentic.errors import InputError, LimitError, Problem
from agentic.journal import names
from agentic.tasks.state import Change


class LoopLimitReached(LimitError):
    """A loop made all its rounds, and its predicate never held."""


def open_group(run: LiveRun, node: Node) -> None:
    """Work out the group's members, record them unless they are stored, and add their nodes."""
    state = node.state
    change, packed = describe(run, node)
    is_stored = (state.group, state.members) == (node.layer, change["members"]) and (
        strict_json.canonical(state.parameters) == strict_json.canonical(change["parameters"])
    )
    if not is_stored or state.redo:
        run.change(node, change, sources_of(node), packed)
    build(run, node, change["parameters"])


def describe(run: LiveRun, node: Node) -> tuple[Change, Change | None]:
    """The change that opens the group as things now stand, and its stored form."""
    resolved, inner = Resolved(run, node), node.placed.inner
    values, secrets = resolved.values, resolved.secrets_in(resolved.values)
    if node.layer == "each":
        keys, tasks = item_keys(run, node, values), run.state.tasks
        retired = (id for id in node.state.members or () if tasks[id].retired and id not in keys)
        members = [*keys, *retired]
    elif node.layer == "until":
        stored = node.state.members if node.state.group == "until" else None
        members = list(stored or [f"{node.id}#1"])
    else:
        assert inner is not None
        values = inner.validate_inputs(values)
        members = [f"{node.id}/{id}" for id in inner.placements]
    _check_room(run, sum(id not in run.state.tasks for id in members))
    change: Change = {"group": node.layer, "parameters": values, "members": members}
    if secrets:
        change["secrets"] = [list(path) for path in secrets]
    return change, resolved.packed(values)


def build(run: LiveRun, node: Node, values: dict[str, Any]) -> None:
    node.values, node.members = values, []
    if node.layer == "plan" and node.placed.inner is not None:
        run.scheduler.add_steps(node, node.placed.inner)
    else:
        keys = item_keys(run, node, values) if node.layer == "each" else {}
        for id in node.state.members or ():
            run.scheduler.add_member(node, id).key = keys.get(id)
    if not node.members:
        run.scheduler.agenda.append(node)


def item_keys(run: LiveRun, node: Node, values: dict[str, Any]) -> dict[str, Any]:
    """Each item's task id, with its key."""
    name, field = node.placed.step.fanned or "", node.placed.step.fan_key
    items, summary = values[name], f"step {node.id!r} cannot fan out"
    if not isinstance(items, list):
        kind = type(items).__name__
        raise InputError(summary, [Problem(name, f"each() needs a list, and got a {kind}")])
    _check_room(run, len(items) - len(node.state.members or ()))
    keys: dict[str, Any] = {}
    problems = []
    for index, item in enumerate(items):
        key = index if field is None else item.get(field) if isinstance(item, dict) else None
        if not isinstance(key, str | int) or isinstance(key, bool):
            why = f"needs a text or integer field {field!r}, which each(key=) names"
            problems.append(Problem(f"{name}[{index}]", why))
        elif (id := names.item_id(node.id, key)) in keys:
            why = f"a second item has the id {id}; use a key that is unique, or none"
            problems.append(Problem(f"{name}[{index}]", why))
        else:
            keys[id] = key
    if problems:
        raise InputError(summary, problems)
    return keys


def _check_room(run: LiveRun, more: int) -> None:
    # The group itself stops being a task.
    if len(run.state.tasks) + more - 1 > MAX_TASKS:
        raise LimitError(
            f"the run would pass the limit of {MAX_TASKS:,} tasks; "
            "give each task a batch of items, or split the work into several runs"
        )


def close_group(run: LiveRun, node: Node) -> None:
    """All its members have ended: end it as the worst of them did, or add a loop's next round."""
    end, members, loop = node.worst_member(), node.members or [], node.placed.step.loop
    is_stored = node.state.ended == end.name.lower()
    may_repeat = node.layer == "until" and end is End.COMPLETED and not is_stored
    if may_repeat and loop and not loop.predicate(strict_json.copy(members[-1].state.output)):
        if len(members) - node.state.first_round >= loop.limit:
            raise LoopLimitReached(
                f"step {node.id!r} reached its limit of {loop.limit} rounds, and the predicate "
                "of until() never held"
            )
        add_round(run, node)
        return
    if not is_stored:
        cited = members[-1:] if node.layer == "until" else members
        run.change(node, {"ended": end.name.lower()}, [member.state for member in cited])
    run.scheduler.settle(node, end)


def add_round(run: LiveRun, loop: Node) -> Node:
    _check_room(run, 2)
    id = f"{loop.id}#{len(loop.members or ()) + 1}"
    run.change(loop, {"round": id})
    return run.scheduler.add_member(loop, id)

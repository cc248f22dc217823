"""Fresh evidence: before a `once` task starts, what has expired above it is produced again.

Nothing about a refresh is held in memory. Each look finds the topmost stale tasks from the
stored changes alone, so a refresh that a crash interrupts goes on where it stopped.
"""

from __future__ import annotations

from collections.abc import Iterator

from agentic import strict_json
from agentic.engine.failures import FRESH_ATTEMPTS, is_once
from agentic.engine.live import LiveRun, definition_of, sources_of
from agentic.engine.node import End, Node
from agentic.engine.parameters import Resolved, conditions_hold
from agentic.engine.steps import group as groups
from agentic.errors import InputError
from agentic.inputs.transformer import LeftOut
from agentic.plans.builtins import SUBJECT, Ask, Choose, Sleep, WaitFor
from agentic.tasks.state import Change, TaskState

# A node's result, or (True) the parameters that a group hands to its members.
_Vertex = tuple[Node, bool]


def is_outdated(node: Node) -> bool:
    """A refresh has changed, or is changing, something that the node read."""
    read_at, parent = node.state.read_at, node.parent
    if parent.state.regrouped_at > read_at:
        return True
    sources = [need for need, _ in node.needs]
    if previous := node.previous_round:
        sources.append(previous)
    return any(source.state.changed_at > read_at or _is_being_redone(source) for source in sources)


def _is_being_redone(node: Node) -> bool:
    state = node.state
    return state.redo is not None or (state.has_output and not state.is_complete)


def is_fresh(run: LiveRun, node: Node) -> bool:
    """If not, the refresh has begun, and the node will be looked at again."""
    if not _needs_fresh_evidence(run, node):
        return True
    if any(other.end is None for other in node.awaited):
        return False
    if node.fresh_since is None:
        node.fresh_since = run.state.changes
    search = _Search(run, node)
    if search.busy or search.stale:
        for stale, why in search.stale:
            run.reopen(stale, {"status": "pending", "redo": why, **FRESH_ATTEMPTS})
        run.scheduler.wait_for(node, search.busy + [stale for stale, _ in search.stale])
    elif not search.regroup:
        return True
    for group in search.regroup:
        if group.verdict() is End.BLOCKED:
            run.scheduler.settle(node, End.BLOCKED)
            run.change(node, {"status": "pending"})
            return False
        _regroup(run, group)
        run.scheduler.agenda.append(node)
    return False


def _needs_fresh_evidence(run: LiveRun, node: Node) -> bool:
    work = node.placed.step.work
    if isinstance(work, Choose) and node.placed.has_once:
        tool = work.tools.get(str(Resolved(run, node).values[SUBJECT]))
        return tool is not None and tool.options.once
    return node.placed.has_once or node.state.once or node.state.approvers > 0


class _Search:
    """Walks upwards from a task, and finds what is stale with nothing stale above it."""

    def __init__(self, run: LiveRun, start: Node) -> None:
        self.stale: list[tuple[Node, str]] = []
        self.busy: list[Node] = []
        self.regroup: list[Node] = []
        self._now = run.clock.now_ms()
        self._since = start.fresh_since or 0
        is_dirty: dict[_Vertex, bool] = {}
        stack: list[tuple[_Vertex, list[_Vertex] | None]] = [(v, None) for v in _inputs(start)]
        while stack:
            vertex, above = stack.pop()
            node, is_inputs = vertex
            if above is not None:
                is_dirty[vertex] = any(is_dirty[v] for v in above) or self._judge(node, is_inputs)
            elif vertex in is_dirty:
                continue
            elif not is_inputs and (node.end is None or _stands(node)):
                is_dirty[vertex] = node.end is None
                self.busy += [node] if node.end is None else []
            else:
                above = list(_above(node, is_inputs))
                stack += [(vertex, above), *((v, None) for v in above)]

    def _judge(self, node: Node, is_inputs: bool) -> bool:
        if is_inputs:
            if is_stale := is_outdated(node):
                self.regroup.append(node)
            return is_stale
        # A timer is no evidence: the search passes through it, and it is not slept again.
        is_slept = isinstance(node.placed.step.work, Sleep) and node.end is End.COMPLETED
        if node.members is not None or is_slept:
            return False
        definition, state = definition_of(node), node.state
        ttl = definition.options.ttl if definition and node.end is End.COMPLETED else None
        if is_outdated(node):
            self.stale.append((node, "outdated"))
        elif ttl and state.read_at <= self._since and state.produced_ms + ttl * 1000 <= self._now:
            self.stale.append((node, "expired"))
        else:
            return False
        return True


def _inputs(node: Node) -> Iterator[_Vertex]:
    yield from ((need, False) for need, _ in node.needs)
    if node.parent.id:
        yield node.parent, True


def _above(node: Node, is_inputs: bool) -> Iterator[_Vertex]:
    if is_inputs or node.members is None:
        yield from _inputs(node)
    elif members := node.deciding_members:
        yield from ((member, False) for member in members)
    else:
        yield node, True


def _stands(node: Node) -> bool:
    """What is never produced again: effects, people's answers, outside events and failures."""
    state, work = node.state, node.placed.step.work
    if node.members is not None:
        return node.layer == "until" and node.placed.has_once
    if node.end in (End.LEFT_OUT, End.LOST):
        return state.by_person or state.once
    if isinstance(work, Ask | WaitFor):
        return True
    return node.end is not End.COMPLETED or state.by_person or is_once(node)


def _regroup(run: LiveRun, group: Node) -> None:
    """Hand the group's members its new parameters. Those that are stale are found next."""
    verdict = group.verdict(afresh=True)
    try:
        if verdict is End.COMPLETED and conditions_hold(group):
            _refill(run, group, *groups.describe(run, group))
        else:
            _drop(run, group, verdict or End.LEFT_OUT)
    except LeftOut:
        _drop(run, group, End.LEFT_OUT)
    for task in run.state.walk(group.state):
        if task.request is not None and (node := run.scheduler.nodes.get(task.id)):
            node.is_inherited = True
            run.scheduler.agenda.append(node)
    run.scheduler.agenda.append(group)


def _drop(run: LiveRun, group: Node, end: End) -> None:
    run.reopen(group, {"ended": None})
    run.change(group, {"redo": "outdated", "dropped": end.name.lower(), "ended": None})


def _refill(run: LiveRun, group: Node, change: Change, packed: Change | None) -> None:
    _check_items_stay(run, group, change["parameters"])
    asked = _asked_items(group)
    starts_over = group.layer == "until" and group.end is not None
    if starts_over:
        change["first_round"] = len(change["members"])
    run.reopen(group, {"ended": None})
    staying = set(change["members"])
    for member in group.current_members:
        if member.id not in staying:
            change["members"].append(member.id)
            run.change(member, {"retired": True})
            run.scheduler.agenda.append(member)
    run.change(group, {**change, "redo": "outdated", "dropped": None}, sources_of(group), packed)
    group.values = change["parameters"]
    if group.layer == "each":
        _rearrange(run, group)
        for member in group.current_members if asked else ():
            # A request binds its item, also at another index.
            if not member.state.approvers and (approvers := asked.get(_item(member))):
                run.change(member, {"approvers": approvers})
    elif starts_over:
        groups.add_round(run, group)


def _check_items_stay(run: LiveRun, group: Node, values: dict[str, object]) -> None:
    """Without keys, an item that was done or rejected could come round again at another index."""
    step, text = group.placed.step, strict_json.canonical
    if group.layer != "each" or not step.fanned or step.fan_key or not group.placed.has_once:
        return
    old, new = group.values[step.fanned], values[step.fanned]
    for member in group.current_members:
        tasks = member.state, *run.state.walk(member.state)
        has_begun = any(task.once or _is_rejected(task) for task in tasks)
        index = slice(member.position, member.position + 1)
        if has_begun and isinstance(new, list) and text(old[index]) != text(new[index]):
            raise InputError(
                f"fresh evidence changed the item of {member.id}, which has begun or was rejected; "
                'tell items apart by a field, as in each(items, key="id")'
            )


def _asked_items(group: Node) -> dict[str, int]:
    members = group.members if group.layer == "each" else None
    asked = (m for m in members or () if m.state.approvers and not m.state.retired)
    return {_item(member): member.state.approvers for member in asked}


def _item(member: Node) -> str:
    items = member.parent.values[member.placed.step.fanned or ""]
    return strict_json.canonical(items[member.position])


def _is_rejected(task: TaskState) -> bool:
    action = (task.decision or {}).get("action")
    return task.approvers > 0 and (task.status == "rejected" or action in ("reject", "expire"))


def _rearrange(run: LiveRun, group: Node) -> None:
    keys, members = groups.item_keys(run, group, group.values), []
    for position, id in enumerate(group.state.members or ()):
        member = run.scheduler.nodes.get(id) or run.scheduler.add_member(group, id)
        member.position, member.key = position, keys.get(id)
        members.append(member)
        if member.state.retired and id in keys:
            run.change(member, {"retired": False})
            if member.state.status == "skipped" and not member.state.by_person:
                run.reopen(member, {"status": "pending", "redo": "outdated"})
    group.members = members

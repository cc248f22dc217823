"""What the steps that have members share: fan-outs, loops and sub-plans."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.engine.node import KINDS, End, Node
from agentic.engine.parameters import NotReady, Resolved
from agentic.errors import LimitError
from agentic.inputs import traits
from agentic.inputs.references import with_secrets_at
from agentic.journal import changes
from agentic.tasks.state import Change, TaskState
from agentic.tasks.status import ENDED

if TYPE_CHECKING:
    from agentic.engine.flows.functions import Functions
    from agentic.engine.rules.family import Family
    from agentic.plans.blueprint import Placement

MAX_TASKS = 1_000_000


class Group(Node):
    # Its parameters, once it is opened.
    values: dict[str, Any]
    unended = 0

    def __init__(self, state: TaskState, placed: Placement, parent: Group, depth: int) -> None:
        super().__init__(state, placed, parent, depth)
        # Of its own plan, or of any around it.
        self.has_secrets: bool = parent.has_secrets
        self.has_ttl: bool = parent.has_ttl
        self.escalated: frozenset[str] = parent.escalated
        self.is_in_flow: bool = parent.is_in_flow
        self.family: Family = parent.family
        self.functions: Functions = parent.functions

    # What a kind of group defines

    def plan_members(self, values: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """The parameters to keep, and its members' ids."""
        raise NotImplementedError

    def accept(self, resolved: Resolved, prior: TaskState) -> Change:
        """What it makes of the parameters that it is given, if anything."""
        return {}

    def add_members(self) -> None:
        for id in self.state.members or ():
            self.add_member(id)

    def parameters_of(self, member: Node) -> dict[str, Any]:
        return dict(self.values)

    def evaluate(self, template: Any) -> Any:
        """A member's template, with its references filled in."""
        return template

    def before(self, member: Node) -> Node | None:
        """The member that this one follows from."""
        return None

    def rests_on(self, member: Node) -> list[TaskState]:
        """What a member rests on, besides its dependencies and this group."""
        return [previous.state] if (previous := self.before(member)) else []

    def member_ended(self, member: Node) -> bool:
        """For the scheduler, so it must be pure. Gives whether the group needs a visit."""
        return not self.unended

    def goes_on(self) -> bool:
        """Every member has ended. Add more, if that is what follows."""
        return False

    def moved_members(self, stored: TaskState) -> dict[str, str]:
        """Why members that had begun under `stored` no longer fit, by id."""
        return {}

    def follow(self, prior: TaskState, restore: Callable[[Node], None]) -> bool:
        """In a fork: add the members that `prior` went on to. Gives whether it may close."""
        return True

    @property
    def can_close_unvisited(self) -> bool:
        """Closing it would call none of the user's code."""
        return True

    def refill(self, change: Change) -> None:
        """Hand the members the new parameters that fresh evidence gave."""
        assert self.members is not None
        self.reopen(changes.group_ended(None))
        staying = set(change["members"])
        for member in self.current_members:
            if member.id not in staying:
                change["members"].append(member.id)
                member.record(changes.retired(True))
                self.scheduler.look_at(member)
        self.record({**change, "redo": "outdated", "dropped": None}, self.sources())
        self.values = traits.shallow_copy(change["parameters"])

    @property
    def current_members(self) -> list[Node]:
        """Without the items that fresh evidence took out, which stay only until they end."""
        return [member for member in self.members or () if not member.state.retired]

    @property
    def deciding_members(self) -> list[Node]:
        """Those that the group's result comes from."""
        return self.current_members

    @property
    def stands(self) -> bool:
        return self.members is None and super().stands

    def member_ends(self) -> set[End]:
        return {member.end for member in self.deciding_members if member.end is not None}

    def unlink(self) -> None:
        super().unlink()
        members, self.members = self.members, None
        for member in members or ():
            member.unlink()

    # Opening and closing

    def visit(self) -> bool:
        if self.members is None or self.state.status in ENDED:
            return super().visit()
        if not self.unended:
            self.close()
        return False

    def open(self, prior: TaskState | None = None) -> bool:
        """Work out the members, record them unless they are stored, and add their nodes.

        In a fork, `prior` is this group in the source.
        """
        state, text = self.state, strict_json.canonical
        change = self.describe(prior)
        is_stored = (state.group, state.members) == (self.kind, change["members"])
        if not is_stored or text(state.parameters) != text(change["parameters"]) or state.redo:
            self.record(change, self.sources())
        self._build(traits.shallow_copy(change["parameters"]))
        return False

    def describe(self, prior: TaskState | None = None) -> Change:
        """The change that opens the group as things now stand."""
        resolved = self.resolve()
        secrets = resolved.secrets_in(resolved.values)
        kept = self.accept(resolved, prior or self.state)
        values, members = self.plan_members(
            traits.shallow_copy(kept.get("parameters", resolved.values))
        )
        self.check_room(sum(id not in self.run.tasks for id in members))
        change: Change = {**kept, **changes.opened(self.kind, values, members)}
        if secrets:
            change["secrets"] = [list(path) for path in secrets]
        resolved.check_size(values)
        return change

    def open_as_stored(self) -> None:
        """For a resume. Raises if today's code cannot."""
        state = self.state
        if state.group != self.kind:
            raise NotReady(self.id)
        if self.run.has_refreshed and (state.dropped or state.retired or self.is_outdated):
            self._build(with_secrets_at(state.parameters, state.secrets))
        else:
            self.open()

    def _build(self, values: dict[str, Any]) -> None:
        self.values, self.members = values, []
        self.add_members()
        if not self.members:
            self.scheduler.look_at(self)

    def add_member(self, id: str) -> Node:
        """The next layer of the same step."""
        node = self.add(id, self.placed, self.depth + 1)
        self.scheduler.look_at(node)
        return node

    def add(self, id: str, placed: Placement, depth: int) -> Node:
        node = KINDS[placed.kinds[depth]](self.run.tasks[id], placed, self, depth)
        self.scheduler.add(node)
        return node

    def check_room(self, more: int) -> None:
        # The group itself stops being a task.
        if len(self.run.tasks) + more - 1 > MAX_TASKS:
            raise LimitError(
                f"the run would pass the limit of {MAX_TASKS:,} tasks; "
                "give each task a batch of items, or split the work into several runs"
            )

    def worst_end(self) -> End:
        dropped = [End[self.state.dropped.upper()]] if self.state.dropped else []
        return max([*self.member_ends(), *dropped], default=End.COMPLETED)

    def close(self) -> None:
        """All its members have ended: end it as the worst of them did, unless it goes on."""
        end = self.worst_end()
        if self.state.ended != end.name.lower():
            if end is End.COMPLETED and self.goes_on():
                return
            cited = [member.state for member in self.deciding_members]
            self.record(changes.group_ended(end.name.lower()), cited)
        self.scheduler.settle(self, end)

    def on_failure(self, known: Change, error_types: set[str]) -> str:
        """Nobody is asked about a group."""
        options = getattr(self.placed.step.work, "options", None)
        on_failure = options.on_failure if options else super().on_failure(known, error_types)
        return "continue" if on_failure == "continue" else "fail"

    def outcome(self) -> Any:
        """A group speaks through the member that it ended like."""
        outcome, worst = super().outcome(), self._worst_task()
        return {**outcome, "failure": worst.state.failure, "note": worst.state.note}

    def _worst_task(self) -> Node:
        is_own = self.state.is_task or self.end is End.COMPLETED
        alike = next((m for m in self.current_members if m.end is self.end and not is_own), self)
        return alike._worst_task() if alike is not self and isinstance(alike, Group) else alike

"""What each action does to each field, induced from differences between states."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from agentic.agent.environment import Action
from agentic.agent.errors import is_number
from agentic.agent.states import ABSENT, Field, Flat, changed

Operation = tuple[str, Any]
_SAMPLES = 12
# A rule must explain more than this share of its changes to be relied on.
_MOST = 0.6


class Change(NamedTuple):
    before: Flat
    action: Action
    after: Flat


@dataclass(frozen=True)
class Rule:
    operations: dict[Field, Operation]
    # How many of the changes that it came from it explains, in its weakest field.
    support: int = 1
    share: float = 1.0

    def apply(self, before: Flat, action: Action) -> Flat:
        after = dict(before)
        for field, operation in self.operations.items():
            after[field] = value = _evaluate(operation, field, before, action)
            if value is ABSENT:
                del after[field]
        return after

    def explains(self, change: Change, ignored: Collection[Field] = ()) -> bool:
        predicted = self.apply(change.before, change.action)
        return all(field in ignored for field in changed(predicted, change.after))

    @cached_property
    def is_relative(self) -> bool:
        """Whether it says something of a place where it was never tried."""
        return any(kind != "set" for kind, _ in self.operations.values())

    @cached_property
    def is_trusted(self) -> bool:
        return self.support >= 2 and self.share > _MOST and self.is_relative


def _is_bag(value: Any) -> bool:
    return type(value) is tuple and value is not ABSENT and value[0] != "dict"


def _evaluate(operation: Operation, field: Field, before: Flat, action: Action) -> Any:
    kind, operand = operation
    old = before.get(field, ABSENT)
    if kind == "set":
        return operand
    if kind == "add":
        return old + operand if is_number(old) else operand if old is ABSENT else old
    if kind == "copy":
        return before.get(operand, old)
    if kind == "argument":
        return action.operands[operand] if operand < len(action.operands) else old
    if kind == "flip":
        return not old
    if not _is_bag(old):
        return old
    added, removed, is_sorted = operand
    items = [item for item in old[1:] if item not in removed]
    items += [item for item in added if item not in items]
    return (old[0], *(sorted(items, key=repr) if is_sorted else items))


def _candidates(field: Field, change: Change) -> Iterator[Operation]:
    """The operations that could have made the change, likeliest first."""
    old, new = change.before.get(field, ABSENT), change.after.get(field, ABSENT)
    copies = [("copy", other) for other, value in change.before.items() if value == new]
    if not isinstance(new, bool):
        yield from (("argument", i) for i, v in enumerate(change.action.operands) if v == new)
    if is_number(new) and is_number(old):
        yield "add", new - old
    if isinstance(new, str):
        yield from copies
    if _is_bag(old) and _is_bag(new):
        added = tuple(item for item in new[1:] if item not in old[1:])
        removed = tuple(item for item in old[1:] if item not in new[1:])
        yield from (("edit", (added, removed, is_sorted)) for is_sorted in (True, False))
    yield "set", new
    if isinstance(new, bool):
        yield "flip", None
    elif is_number(new):
        yield from copies


def induce(changes: Sequence[Change]) -> Rule:
    """For each field, the operation that explains most changes, if that beats leaving it be."""
    candidates: dict[Field, dict[Operation, None]] = {}
    moved: dict[Field, int] = {}
    for change in reversed(changes):
        for field in changed(change.before, change.after):
            candidates.setdefault(field, {}).update(dict.fromkeys(_candidates(field, change)))
            moved[field] = moved.get(field, 0) + 1
    operations, supports = {}, []
    for field, options in candidates.items():
        best = len(changes) - moved[field]
        for operation in options:
            hits = sum(
                _evaluate(operation, field, before, action) == after.get(field, ABSENT)
                for before, action, after in changes
            )
            if hits > best:
                best, operations[field] = hits, operation
            if best == len(changes):
                break
        if field in operations and operations[field][0] != "set":
            supports.append(best)
    support = max(supports, default=len(changes))
    return Rule(operations, support, support / len(changes))


class Effects:
    """Rules by action. They hold on every map."""

    def __init__(self) -> None:
        self._changes: dict[str, deque[Change]] = {}
        self._rules: dict[str, Rule] = {}
        self._by_name: dict[str, Rule] = {}

    def rule(self, action: Action) -> Rule | None:
        """An action with new arguments inherits what its name did with other arguments."""
        return self._rules.get(action.key) or self._by_name.get(action.name)

    def examples(self, action: Action) -> Collection[Change]:
        return self._changes.get(action.key, ())

    def learn(self, change: Change, ignored: Collection[Field]) -> bool:
        """Gives whether the rule changed. `ignored` fields are the place's doing."""
        action = change.action
        changes = self._changes.setdefault(action.key, deque(maxlen=_SAMPLES))
        changes.append(change)
        old = self._rules.get(action.key)
        if old and old.support > 3 and old.share > _MOST and old.explains(change, ignored):
            return False
        self._rules[action.key] = rule = induce(changes)
        if inherited := {f: op for f, op in rule.operations.items() if op[0] == "argument"}:
            self._by_name[action.name] = Rule(inherited, 2)
        if old is None or old.is_trusted != rule.is_trusted:
            return True
        return any(field not in ignored for field in changed(old.operations, rule.operations))

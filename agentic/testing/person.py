"""A person who decides by a script."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from agentic.errors import AgenticError, InputError, NotFound, StoreError
from agentic.intervention.portal import HumanInterventionPortal
from agentic.intervention.routing import Groups, checked_groups
from agentic.journal.request import Request
from agentic.stores import StoreLike
from agentic.stores.borrowing import borrowed
from agentic.tasks.task import Task

_BY = "tester"


class ScriptError(BaseException):
    """The script does not fit the run. An observer's `Exception` would only be logged."""


class Decision(NamedTuple):
    action: str
    args: tuple[Any, ...] = ()
    by: str = _BY
    note: str | None = None
    groups: tuple[str, ...] = ()


def approve(
    parameters: Mapping[str, Any] | None = None,
    *,
    by: str = _BY,
    groups: Groups = (),
    note: str | None = None,
) -> Decision:
    """For a script: approve, with any edits to the parameters."""
    return Decision("approve", (parameters,), by, note, checked_groups(groups))


def reject(*, by: str = _BY, groups: Groups = (), note: str | None = None) -> Decision:
    """For a script: reject the request."""
    return Decision("reject", (), by, note, checked_groups(groups))


def answer(value: Any, *, by: str = _BY, groups: Groups = (), note: str | None = None) -> Decision:
    """For a script: answer a question, or give a failed task's output."""
    return Decision("answer", (value,), by, note, checked_groups(groups))


def retry(
    parameters: Mapping[str, Any] | None = None,
    *,
    by: str = _BY,
    groups: Groups = (),
    note: str | None = None,
) -> Decision:
    """For a script: start the task again, with any edits to the parameters."""
    return Decision("retry", (parameters,), by, note, checked_groups(groups))


def skip(*, by: str = _BY, groups: Groups = (), note: str | None = None) -> Decision:
    """For a script: leave the task out."""
    return Decision("skip", (), by, note, checked_groups(groups))


def leave() -> Decision:
    """Leave the request open, say to let it expire. A reminder calls for the next decision."""
    return Decision("leave")


class ScriptedPerson:
    """An observer that resolves each request of a run on `store` as it opens.

    The script maps a task id, or a pattern with `*` and `?`, to a decision or a list of them.
    Each task uses each of its decisions once, so that a retry cannot go round for ever.
    """

    def __init__(
        self, script: Mapping[str, Decision | Sequence[Decision]], store: StoreLike = None
    ) -> None:
        if not isinstance(script, Mapping):
            raise InputError('the script must be a dict, such as {"pay": approve()}')
        self._script = {key: _as_list(key, given) for key, given in script.items()}
        self._store = store
        self._used: Counter[tuple[str, str]] = Counter()
        self._reached: set[tuple[str, int]] = set()
        self.asked: list[Request] = []
        """The requests that it has heard, in order."""

    @property
    def unused(self) -> list[str]:
        """The script's keys that hold a decision which no request has called for."""
        sizes = {key: len(decisions) for key, decisions in self._script.items()}
        return [key for key, size in sizes.items() if (key, size - 1) not in self._reached]

    def update(self, event_type: str, task: Task, *args: Any) -> None:
        """As an observer: decide each request as it opens."""
        if event_type == "intervention_requested":
            self.decide(args[0])
        elif event_type == "intervention_reminded" and self._has_more_for(args[0]):
            self._go_on(args[0])

    def decide(self, request: Request) -> None:
        """Also for a request that opened before this person was observing."""
        self.asked.append(request)
        self._go_on(request)

    def _go_on(self, request: Request) -> None:
        while (decision := self._next(request)).action != "leave":
            decided = self._apply(decision, request)
            # Otherwise it needs a further approver.
            if decided.resolution is not None or decided.id != request.id:
                return

    def _key_for(self, id: str) -> str | None:
        matching = (key for key in self._script if _matches(key, id))
        return id if id in self._script else next(matching, None)

    def _has_more_for(self, request: Request) -> bool:
        key, used = self._key_for(request.task_id), self._used[request.run_id, request.task_id]
        return key is not None and used < len(self._script[key])

    def _next(self, request: Request) -> Decision:
        id, key = request.task_id, self._key_for(request.task_id)
        used = self._used[request.run_id, id]
        if key is None or used == len(self._script[key]):
            raise ScriptError(
                f"the script has no {'further ' * bool(used)}decision for {request!r}, which "
                f"asks {request.question!r}; add {' or '.join(request.actions)} under {key or id!r}"
            )
        self._used[request.run_id, id] += 1
        self._reached.add((key, used))
        return self._script[key][used]

    def _apply(self, decision: Decision, request: Request) -> Request:
        try:
            with borrowed(self._store, create=False) as store:
                resolve = getattr(HumanInterventionPortal(store), decision.action)
                decided: Request = resolve(
                    request.id,
                    *decision.args,
                    by=decision.by,
                    groups=decision.groups,
                    note=decision.note,
                )
                return decided
        except (NotFound, StoreError) as error:
            raise ScriptError("give ScriptedPerson the same store= as the run") from error
        except AgenticError as error:
            raise ScriptError(f"cannot {decision.action} {request!r}: {error}") from error


def _as_list(key: str, given: Any) -> list[Decision]:
    decisions = [given] if isinstance(given, Decision) else given
    is_list = isinstance(decisions, list | tuple) and len(decisions) > 0
    if not (isinstance(key, str) and is_list and all(isinstance(d, Decision) for d in decisions)):
        raise InputError(
            f"the script's entry {key!r} must map a task id to a decision or a list of them, "
            'such as "pay": approve() or "ship": answer(True)'
        )
    return list(decisions)


def _matches(pattern: str, task_id: str) -> bool:
    """Brackets are part of task ids, so unlike in fnmatch they stand for themselves."""
    expression = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
    return re.fullmatch(expression, task_id, re.DOTALL) is not None

"""Puts a question in the ordinary inbox when the agent has no allowed action left."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from agentic.agent.options import Option
from agentic.durations import Seconds
from agentic.plans.builtins import ask
from agentic.plans.plan import Plan
from agentic.stores import StoreLike, open_store
from agentic.tasks.approval import checked_expires

PLAN = "agent-question"
LOOK_AGAIN = "look again"
_QUESTION = (
    "The agent has no allowed action left. Answer with one of the choices, or reject to end the "
    "episode. Gates and hard refusals cannot be overruled."
)


class Reply(NamedTuple):
    looks_again: bool
    # What the decision stores: the option chosen, and the run that has who chose it.
    record: dict[str, Any]


class AskPerson:
    """Lets an agent with no allowed action ask a person.

    Each question is a run of its own in `store`. The episode waits for the answer.
    """

    def __init__(
        self,
        store: StoreLike = None,
        *,
        expires: Seconds | None = None,
        observers: Iterable[Any] = (),
    ) -> None:
        expires = checked_expires(expires)
        self._store = open_store(store)
        self._expires = expires
        self._observers = list(observers)

    def about(self, options: list[Option], at: str, map: str) -> Reply:
        """Internal: ask which option to take, and wait for the reply."""
        choices = {f"take {o.action}": o.i for o in options if not o.is_forbidden}
        answers = [*choices, LOOK_AGAIN]
        question = ask(_QUESTION, {"type": "string", "enum": answers}, self._expires)
        plan = Plan(PLAN)
        given = {name: plan.input[name] for name in ("map", "at", "choices", "blocked")}
        plan.add("action", question, **given)
        blocked = [f"{o.action}: {', '.join(o.blocks) or o.reason}" for o in options]
        shown = {"map": map, "at": at, "choices": answers, "blocked": blocked}
        result = plan.run(shown, store=self._store, observers=self._observers, wait=True)
        answer = result.outputs.get("action") if result.status == "completed" else None
        record = {"answer": choices.get(answer or ""), "run_id": result.run_id}
        return Reply(answer == LOOK_AGAIN, record)

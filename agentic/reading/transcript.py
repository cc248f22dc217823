"""A run's model and tool calls as conversations, from what the agents' adapters stored."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

from agentic.journal import names
from agentic.journal.request import Request
from agentic.journal.state import find_run
from agentic.reading import story
from agentic.reading.index import Index
from agentic.reading.task_detail import Excerpt, shown_status
from agentic.stores import Record, RunRow, StoreProtocol
from agentic.tasks.amounts import as_numbers
from agentic.tasks.state import TaskState

PAGE_SIZE = 50
# Before a request, so many lines are shown, from at most so many model calls.
_LINES_BEFORE = 8
_CALLS_BEFORE = 20
_DECIDED = {**story.DECIDED, "expire": "its request expired"}


class Said(NamedTuple):
    # "user", or an agent's name.
    who: str
    text: str
    is_user: bool


def said_before(store: StoreProtocol, request: Request) -> list[Said]:
    """The last words of the conversation in which a model made the call that is asked about."""
    id, talk = request.task_id, None
    while id and not (talk := _talk_of(store, request.run_id, id)):
        id = names.scope_of(id)[:-1]
    lines: list[Said] = []
    for _ in range(_CALLS_BEFORE):
        if not talk or "after" not in talk or len(lines) >= _LINES_BEFORE:
            break
        task = Excerpt(store, request.run_id, talk["after"], whole=True).task
        lines[:0] = [*_heard(task), *_replied(task)]
        talk = _talk(task)
    return lines[-_LINES_BEFORE:]


def is_models_call(store: StoreProtocol, request: Request) -> bool:
    return bool(_talk_of(store, request.run_id, request.task_id))


def has_transcript(store: StoreProtocol, run_id: str, steps: Iterable[Mapping[str, Any]]) -> bool:
    return any(_talk_of(store, run_id, step["path"]) for step in steps if step["task"] == "model")


class _Conversations(Index):
    """The ids of each conversation's calls, in the order of their making."""

    def clear(self) -> None:
        self.calls: list[list[str]] = []
        self.numbers: dict[str, int] = {}

    def note(self, record: Record) -> None:
        id = record.kind.removeprefix(names.TASK)
        talk = record.payload.get("call", {}).get("talk") if id != record.kind else None
        if talk and id not in self.numbers:
            if (number := self.numbers.get(talk.get("after", ""))) is None:
                self.calls.append([])
                number = len(self.calls)
            self.numbers[id] = number
            self.calls[number - 1].append(id)


def transcript(store: StoreProtocol, run_id: str, page: int = 1) -> dict[str, Any]:
    """One page of calls. Those of one conversation stand together."""
    run = find_run(store, run_id)
    with _Conversations.of(store, run_id) as index:
        total, conversations = len(index.numbers), len(index.calls)
        start = min(total, (page - 1) * PAGE_SIZE)
        ids = islice(chain.from_iterable(index.calls), start, start + PAGE_SIZE)
        numbers = {id: index.numbers[id] for id in ids}
    tasks = (Excerpt(store, run_id, id, whole=True).task for id in numbers)
    return {
        "calls": [_call(run, task) | {"conversation": numbers[task.id]} for task in tasks],
        "conversations": conversations,
        "total": total,
        "page": page,
        "pages": max(1, -(-total // PAGE_SIZE)),
    }


def _call(run: RunRow, task: TaskState) -> dict[str, Any]:
    talk, output = _talk(task), task.output
    is_model = talk["kind"] == "model"
    status = task.status if task.is_task else task.ended or "in_progress"
    return {
        "id": task.id,
        "kind": talk["kind"],
        "agent": talk["agent"],
        "name": (task.call or {})["name"],
        "status": shown_status(run, str(status)),
        "heard": _heard(task) if is_model else [],
        "text": _text(task) if is_model else "",
        "arguments": {} if is_model else dict(task.parameters),
        "has_result": task.has_output and not is_model,
        "result": None if is_model else _result(output),
        "failure": task.failure,
        "decided": task.decided and _decided(task.decided),
        "request": task.request and task.request["id"],
        "spent": as_numbers(task.amounts),
        "seconds": task.seconds,
    }


def _result(output: Any) -> Any:
    """Without what a framework keeps beside a tool's value."""
    for beside in ("$context", "$text"):
        if isinstance(output, dict) and output.keys() == {"$value", beside}:
            output = output["$value"]
    is_kept = isinstance(output, dict) and output.keys() == {"pydantic_ai"}
    if is_kept and isinstance(kept := output["pydantic_ai"], dict):
        return kept.get("result", kept.get("message", kept))
    return output


def _decided(decision: dict[str, Any]) -> str:
    words = _DECIDED.get(decision["action"], "decided").capitalize()
    words += f" by {decision['by']}" if decision["by"] else ""
    words += f", who edited {', '.join(decision['edits'])}" if decision["edits"] else ""
    return f"{words}: {decision['note']}" if decision["note"] else words


def _talk(task: TaskState) -> dict[str, Any]:
    talk: dict[str, Any] = (task.call or {}).get("talk", {})
    return talk


def _talk_of(store: StoreProtocol, run_id: str, task_id: str) -> dict[str, Any]:
    return _talk(Excerpt(store, run_id, task_id).task)


def _heard(task: TaskState) -> list[Said]:
    lines = [*task.parameters.get("earlier", ()), ("user", task.parameters.get("prompt"))]
    return [Said(who, text, who == "user") for who, text in lines if text]


def _replied(task: TaskState) -> list[Said]:
    return [Said(_talk(task)["agent"], text, False)] if (text := _text(task)) else []


def _text(task: TaskState) -> str:
    return str(task.output.get("text") or "") if isinstance(task.output, dict) else ""

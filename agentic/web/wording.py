"""A request in the words of someone who has not read the plan's code."""

import re
from typing import Any

from agentic.journal import names
from agentic.journal.request import Request, effect_of
from agentic.reading.story import DECIDED
from agentic.web.values import label_of

KINDS = {
    "approval": "approval",
    "question": "question",
    "failure": "failure",
    "unknown": "outcome unknown",
    "budget": "budget",
}

_MOST_NAMED = 6
_PROCESS = re.compile(r" \(process (.*?) started it\)")
_MAY_YET = ", and if it is still running it may yet. Make sure that it has ended. Then check"
_OUTCOMES = {
    **DECIDED,
    "expire": "expired",
    "withdraw": "withdrawn",
    "cancel": "cancelled",
}


def step_name(task_id: str) -> str:
    """`order/send_mail#2` reads "Order / Send mail (2)". An item's key stays as it is."""
    if task_id.endswith(names.UNDO):
        return f"Undo: {step_name(task_id.removesuffix(names.UNDO))}"

    def reworded(found: re.Match[str]) -> str:
        if found["name"]:
            return " / " * found[0].startswith("/") + label_of(found["name"])
        return f" ({found['call']})" if found["call"] else found[0]

    return re.sub(r"\[[^]]*]|(?:^|/)(?P<name>\w+)|#(?P<call>\d+)", reworded, task_id)


def title(request: Request) -> str:
    """The engine's usual questions are reworded. A plan's own words, and any warning, stay."""
    id, question = request.task_id, request.question
    name = f"“{step_name(id)}”"
    if request.kind == "question":
        return question
    if question.startswith(usual := f"Approve {id}?"):
        return f"Go ahead with {name}?{question.removeprefix(usual)}"
    if request.kind == "approval":
        return question.replace(f"Task {id} has started", f"{name} has started")
    if request.refused:
        return f"A check refused the result of {name}."
    question = _PROCESS.sub("", question).replace(f"Task {id} ", f"{name} ")
    return question.replace(_MAY_YET, ". Check") if request.late else question


def process(request: Request) -> str | None:
    """The one that started a task whose outcome is unknown."""
    found = _PROCESS.search(request.question) if request.kind == "unknown" else None
    return found[1] if found else None


def outcome(resolution: dict[str, Any]) -> str:
    word, effect = _OUTCOMES[resolution["action"]], effect_of(resolution) or ""
    return f"{word}, so {_OUTCOMES[effect]}" if resolution["action"] == "expire" else word


def signed(resolution: dict[str, Any]) -> str:
    """As in "ann approved"."""
    who = resolution["by"] or ("it" if resolution["action"] == "expire" else "it was")
    return f"{who} {outcome(resolution)}" + ", by force" * ("force" in resolution)


def consequences(
    request: Request,
    actions: list[str],
    graph: dict[str, Any],
    on_expiry: dict[str, Any],
    is_call: bool,
) -> dict[str, str]:
    """What each button does, and what happens if none is pressed in time."""
    later = _later_steps(request.task_id, graph)
    dropped = "drops every later step that needs it." + (f" After it: {later}." if later else "")
    people = f", once {request.count} people have approved" if request.count > 1 else ""
    told = {
        "approve": f"starts this step with the values above{people}.",
        "reject": f"stops this step, and {dropped}",
        "answer": "goes on with what you give as this step's result.",
        "retry": "starts this step again, with the values above.",
        "skip": f"goes on without this step's result, and {dropped}",
    }
    if request.kind == "approval" and request.to and request.parameters and request.editable != []:
        told["approve"] += " After an edit, someone else may have to approve it too."
    if is_call:  # what follows is up to the flow's function
        told["reject"] = "stops this step. The run then ends, unless it has another way to go on."
        told["skip"] = "goes on without this step's result. Later steps still run."
    if request.kind == "budget":
        told |= {"approve": "goes on under the higher limit.", "reject": "ends the whole run."}
    if request.kind == "unknown":
        told["retry"] = "starts it again. If it took effect, it then does so twice."
        told["answer"] = "says that it took effect, with this result. It does not start again."
    if request.task_id.endswith(names.UNDO):
        told["skip"] = told["reject"] = "leaves what the step did as it is, and undoes the rest."
    elif not request.may_retry:
        told["skip"] = "says that nothing happened. No result is stored, and nothing is undone."
    said = {action: told[action] for action in actions}
    if request.expires_at:
        effect = effect_of({"action": "expire", **on_expiry}) or ""
        how = "gets its default answer" if effect == "answer" else f"counts as {_OUTCOMES[effect]}"
        said["If it expires,"] = f"it {how}."
    return said


def _later_steps(task_id: str, graph: dict[str, Any]) -> str:
    reached, later = {names.step_path(task_id)}, []
    # A step comes after those that it needs. What needs a sub-plan needs its steps.
    reached |= {path for path in graph if names.step_path(task_id).startswith(f"{path}/")}
    for path, step in graph.items():
        scope = path[: path.rfind("/") + 1]
        if path not in reached and any(scope + id in reached for id in step.get("after", ())):
            reached.add(path)
            later.append(step_name(path))
    more = f" and {len(later) - _MOST_NAMED} more" if later[_MOST_NAMED:] else ""
    return ", ".join(later[:_MOST_NAMED]) + more

"""An agent loop: a model picks tools, a deletion needs approval, and the text streams.

    python examples/tool_agent.py

It works on sample files in .agentic/scratch. The default "model" is a few fixed rules, not a
language model. Pass your own to `build`: it takes the messages so far, and yields pieces of text
and at most one tool call, {"tool": name, "arguments": {...}}.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from agentic import Context, Plan, Task, carry, choose, task

Message = dict[str, Any]
Model = Callable[[list[Message]], Iterator[str | Message]]
FOLDER = Path(".agentic/scratch")


@task(on_failure="continue")
def list_files() -> list[str]:
    return sorted(path.name for path in FOLDER.iterdir())


@task(approval=True, on_failure="continue")
def delete_file(name: str) -> str:
    if name not in list_files():  # so that no path leads out of the folder
        raise FileNotFoundError(name)
    (FOLDER / name).unlink()
    return f"deleted {name}"


def rule_based_stand_in(messages: list[Message]) -> Iterator[str | Message]:
    """Ignores the goal: lists the folder, tries to delete each .tmp file, and sums up."""
    results = [message for message in messages if message["role"] == "tool"]
    if not results:
        yield from ("Let me ", "look.\n", {"tool": "list_files", "arguments": {}})
        return
    listing, *deletions = results
    junk = [name for name in listing["output"] or [] if name.endswith(".tmp")]
    if left := junk[len(deletions) :]:
        yield from (f"{left[0]} ", "can go.\n")
        yield {"tool": "delete_file", "arguments": {"name": left[0]}}
    else:
        # By the outputs, since an approver may have changed a name.
        outputs = [result["output"] for result in deletions]
        deleted = sum(f"deleted {name}" in outputs for name in junk)
        yield from ("I deleted ", f"{deleted} of {len(junk)}.\n")


def remember(messages: list[Message], reply: Message, result: Message) -> list[Message]:
    return [*messages, reply, *([{"role": "tool", **result}] if reply["tool"] else [])]


def build(model: Model = rule_based_stand_in) -> Plan:
    def think(messages: list[Message], context: Context) -> Message:
        reply: Message = {"role": "assistant", "text": "", "tool": None, "arguments": {}}
        for piece in model(messages):
            if isinstance(piece, str):
                context.emit(piece)
                reply["text"] += piece
            else:
                reply |= piece
        return reply

    turn = Plan("turn")
    messages = turn.input["last"]["messages"]
    reply = turn.add("think", think, messages=messages).output
    tools: dict[str, Callable[..., Any]] = {"list_files": list_files, "delete_file": delete_file}
    picked = choose(reply["tool"], tools, on_failure="continue")
    act = turn.add("act", picked, arguments=reply["arguments"]).when(reply["tool"])
    # A rejection, an error or a bad call does not end the loop: the model hears of it.
    act.optional()
    turn.add("messages", remember, messages=messages, reply=reply, result=act.outcome)

    plan = Plan("tool-agent")
    first = {"messages": [{"role": "user", "text": plan.input["goal"]}]}
    plan.add("turn", turn, last=carry(first)).until(lambda last: not last["think"]["tool"], 20)
    return plan


plan = build()


def print_chunks(event_type: str, task: Task, *args: Any) -> None:
    if event_type == "chunk":
        print(args[0], end="", flush=True)


if __name__ == "__main__":
    if not FOLDER.exists():
        FOLDER.mkdir(parents=True)
        for name in ("notes.txt", "draft.tmp"):
            (FOLDER / name).write_text("A sample.\n")
    print("(The model is a rule-based stand-in.)")
    result = plan.run({"goal": "Delete temporary files."}, run_id="tidy", observers=[print_chunks])
    print(f"The run is {result.status}.")
    for request in result.requests:
        print(f"{request.question} {request.parameters}")
        # Any other request may be about a deletion that took place: never offer a retry to paste.
        command = f"approve {request.id}" if request.kind == "approval" else "inbox"
        print(f"Decide, then run this again:\n  agentic {command}")

"""An agent loop: a model picks tools, which run side by side, and a deletion needs approval.

    python examples/tool_agent.py

It works on sample files in .agentic/scratch. The default "model" is a few fixed rules, not a
language model. Pass your own as the resource "model": it takes the messages so far, and yields
pieces of text and any number of tool calls, each {"tool": name, "arguments": {...}}.
"""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentic import Context, Rejected, Task, TaskFailed, flow, task

Message = dict[str, Any]
FOLDER = Path(".agentic/scratch")
MOST_TURNS = 20


@task
def list_files() -> list[str]:
    return sorted(path.name for path in FOLDER.iterdir())


@task(approval=True)
def delete_file(name: str) -> str:
    if name not in list_files():  # so that no path leads out of the folder
        raise FileNotFoundError(name)
    (FOLDER / name).unlink()
    return f"deleted {name}"


TOOLS: dict[str, Any] = {"list_files": list_files, "delete_file": delete_file}


def rule_based_stand_in(messages: list[Message]) -> Iterator[str | Message]:
    """Ignores the goal: lists the folder, tries to delete each .tmp file, and sums up."""
    results = [message.get("output") for message in messages if message["role"] == "tool"]
    if not results:
        yield from ("Let me ", "look.\n", {"tool": "list_files", "arguments": {}})
        return
    listing, *deletions = results
    junk = [name for name in listing or [] if name.endswith(".tmp")]
    for name in junk[len(deletions) :]:
        yield from (f"{name} ", "can go.\n", {"tool": "delete_file", "arguments": {"name": name}})
    if len(deletions) == len(junk):
        # By the outputs, since an approver may have changed a name.
        deleted = sum(f"deleted {name}" in deletions for name in junk)
        yield from ("I deleted ", f"{deleted} of {len(junk)}.\n")


@task
def think(context: Context, messages: list[Message]) -> Message:
    reply: Message = {"role": "assistant", "text": "", "calls": []}
    for piece in context.resources.get("model", rule_based_stand_in)(messages):
        if isinstance(piece, str):
            context.emit(piece)
            reply["text"] += piece
        else:
            reply["calls"].append(piece)
    return reply


async def use(call: Message) -> Message:
    """A rejection, an error or a bad call does not end the loop: the model hears of it."""
    if call["tool"] not in TOOLS:
        return {"role": "tool", "error": f"there is no tool {call['tool']}"}
    try:
        return {"role": "tool", "output": await TOOLS[call["tool"]](**call.get("arguments", {}))}
    except Rejected as refusal:
        return {"role": "tool", "error": f"rejected: {refusal.note}"}
    except TaskFailed as error:
        return {"role": "tool", "error": str(error.failure)}


@flow
async def agent(goal: str) -> str:
    messages: list[Message] = [{"role": "user", "text": goal}]
    for _ in range(MOST_TURNS):
        reply = await think.start(messages)
        if not reply["calls"]:
            return str(reply["text"])
        messages += [reply, *await asyncio.gather(*map(use, reply["calls"]))]
    raise RuntimeError(f"the model did not finish in {MOST_TURNS} turns")


def print_chunks(event_type: str, task: Task, *args: Any) -> None:
    if event_type == "chunk":
        print(args[0], end="", flush=True)


if __name__ == "__main__":
    if not FOLDER.exists():
        FOLDER.mkdir(parents=True)
        for name in ("notes.txt", "draft.tmp"):
            (FOLDER / name).write_text("A sample.\n")
    print("(The model is a rule-based stand-in.)")
    result = agent.run({"goal": "Delete temporary files."}, run_id="tidy", observers=[print_chunks])
    print(f"The run is {result.status}.")
    for request in result.requests:
        print(f"{request.question} {request.parameters}")
        # Any other request may be about a deletion that took place: never offer a retry to paste.
        command = f"approve {request.id}" if request.kind == "approval" else "inbox"
        print(f"Decide, then run this again:\n  agentic {command}")

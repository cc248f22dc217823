"""The steps that wait: for an answer, for a time, or for an outside event."""

from __future__ import annotations

import math

from agentic.engine.asking import open_request
from agentic.engine.failures import give_up
from agentic.engine.live import LiveRun, sources_of
from agentic.engine.node import Node
from agentic.engine.parameters import Resolved
from agentic.errors import InputError
from agentic.executors.call import Fault, Outcome
from agentic.plans.builtins import SUBJECT, Ask, WaitFor, is_event_name
from agentic.tasks.options import is_seconds


def ask(run: LiveRun, node: Node, work: Ask) -> None:
    resolved, decision = Resolved(run, node), node.state.decision
    if decision and decision["action"] == "answer" and node.state.basis == resolved.basis:
        run.change(node, {"status": "completed", "output": decision["value"], "by_person": True})
        return
    question = resolved.values.pop(SUBJECT)
    if not isinstance(question, str):
        raise InputError(f"the question of step {node.id!r} must be text")
    open_request(
        run,
        node,
        "question",
        question,
        resolved.values,
        resolved.basis,
        expires=work.expires,
        answer_schema=work.validator and work.validator.schema,
    )


def sleep(run: LiveRun, node: Node) -> None:
    state, now = node.state, run.clock.now_ms()
    if state.due_ms is None:
        seconds = Resolved(run, node).values[SUBJECT]
        if not is_seconds(seconds):
            raise InputError(f"step {node.id!r} must sleep for a number of seconds, 0 or more")
        due_ms = now + math.ceil(seconds * 1000)
        change = {"status": "waiting", "due_ms": due_ms, "parameters": {"seconds": seconds}}
        run.change(node, change, sources_of(node))
    elif state.due_ms <= now:
        run.change(node, {"status": "completed", "output": None})
    else:
        run.scheduler.set_timer(node, state.due_ms)


def wait_for(run: LiveRun, node: Node, work: WaitFor) -> None:
    state, now = node.state, run.clock.now_ms()
    if state.status != "waiting" or (name := state.awaits) is None:
        name = Resolved(run, node).values[SUBJECT]
        if not is_event_name(name):
            raise InputError(f"step {node.id!r} must wait for a name of printable text")
        due_ms = None if work.expires is None else now + math.ceil(work.expires * 1000)
        change = {"status": "waiting", "awaits": name, "due_ms": due_ms}
        run.change(node, {**change, "parameters": {"name": name}}, sources_of(node))
        return
    index, sent = run.state.taken.get(name, 0), run.state.sent.get(name, [])
    if index < len(sent) and (state.due_ms is None or sent[index].sent_ms < state.due_ms):
        value = sent[index].value
        try:
            if work.validator is not None:
                value = work.validator.validate(value, what=f"the event {name!r}")
        except InputError as error:
            give_up(run, node, Outcome.of_error(Fault.INPUT, error), {"event": index})
        else:
            taken = {"status": "completed", "output": value, "event": index}
            run.change(node, taken, [sent[index].record])
    elif state.due_ms is not None and state.due_ms <= now:
        # An event that came too late for this task may be in time for the next.
        run.scheduler.event_arrived(name)
        raise TimeoutError(f"no event {name!r} came within {work.expires} s")
    else:
        run.scheduler.listen(node, name)
        if state.due_ms is not None:
            run.scheduler.set_timer(node, state.due_ms)

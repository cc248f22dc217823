"""The steps that wait: for an answer, for a time, or for an outside event."""

from __future__ import annotations

import math
from typing import Any, cast

from agentic import strict_json
from agentic.arguments import is_name
from agentic.durations import from_json, is_seconds
from agentic.engine import failures
from agentic.engine.node import Node
from agentic.engine.parameters import Resolved
from agentic.engine.rules import routing
from agentic.errors import InputError
from agentic.executors.call import CallOutcome, Fault
from agentic.journal import changes
from agentic.plans import builtins
from agentic.plans.builtins import OPTION, SUBJECT
from agentic.tasks.asking import ROUTING, worked_out


class Ask(Node, kind="ask"):
    is_final = True

    def resolve(self) -> Resolved:
        # Rewording a question, or another suggestion, does not void its answer.
        is_text = isinstance(cast(builtins.Ask, self.placed.step.work).subject, str)
        but = (f"{OPTION}suggest", SUBJECT) if is_text else (f"{OPTION}suggest",)
        return Resolved(self, self.parent.parameters_of(self), but=but)

    def take_answer(self, value: Any) -> bool:
        return self.state.basis == self.basis() and super().take_answer(value)

    def accept_answer(self, value: Any) -> Any:
        validator = cast(builtins.Ask, self.placed.step.work).validator
        return validator.accept(value, what="the answer") if validator else value

    def open(self) -> bool:
        work, resolved = cast(builtins.Ask, self.placed.step.work), self.resolve()
        question = resolved.values.pop(SUBJECT)
        if not isinstance(question, str):
            raise InputError(f"the question of step {self.id!r} must be text")
        options = self._options(work, resolved.values)
        routed = {name: options[name] for name in ROUTING if name in options}
        self.ask(
            "question",
            question,
            resolved.values,
            resolved.basis,
            expires=work.expires,
            answer_schema=work.validator and work.validator.schema,
            routing=routed or None,
            suggestion=options.get("suggest"),
            on_expiry={"value": options["default"]} if "default" in options else None,
        )
        return False

    def _options(self, work: builtins.Ask, values: dict[str, Any]) -> dict[str, Any]:
        """Takes those that were references out of `values`, which leaves what is shown."""
        given = {name: values.pop(OPTION + name, value) for name, value in work.options.items()}
        given |= {k: from_json(given[k]) for k in ("remind", "escalate_after") if k in given}
        options = worked_out(given, lambda: strict_json.copy(values), self.id)
        options = routing.as_stored(options, self)
        if "default" in options and work.validator is not None:
            what = f"the default of step {self.id!r}"
            options["default"] = work.validator.accept(options["default"], what=what)
        return options

    def preview(self) -> str:
        return "ask"


class Sleep(Node, kind="sleep"):
    is_evidence = False

    def open(self) -> bool:
        due_ms, now = self.state.due_ms, self.now_ms()
        if due_ms is None:
            seconds = from_json(self.resolve().values[SUBJECT])
            if not is_seconds(seconds):
                raise InputError(f"step {self.id!r} must sleep for a number of seconds, 0 or more")
            self.record(changes.sleeping(seconds, now + math.ceil(seconds * 1000)), self.sources())
        elif due_ms <= now:
            self.record(changes.completed(None))
        else:
            self.scheduler.set_timer(self, due_ms)
        return False


class WaitFor(Node, kind="wait_for"):
    is_final = True

    def open(self) -> bool:
        work = cast(builtins.WaitFor, self.placed.step.work)
        if self.state.status == "waiting" and self.state.awaits is not None:
            self._take_event(work, self.state.awaits)
            return False
        name = self.resolve().values[SUBJECT]
        if not is_name(name):
            raise InputError(f"step {self.id!r} must wait for a name of printable text")
        due_ms = None if work.expires is None else self.now_ms() + math.ceil(work.expires * 1000)
        self.record(changes.awaiting(name, due_ms), self.sources())
        return False

    def came_ms(self) -> float:
        name = self.state.awaits or ""
        untaken = self.run.sent.get(name, [])[self.run.taken.get(name, 0) :][:1]
        return min([super().came_ms(), *(event.sent_ms for event in untaken)])

    def _take_event(self, work: builtins.WaitFor, name: str) -> None:
        due_ms = self.state.due_ms
        index, sent = self.run.taken.get(name, 0), self.run.sent.get(name, [])
        if index < len(sent) and (due_ms is None or sent[index].sent_ms < due_ms):
            value = sent[index].value
            try:
                if work.validator is not None:
                    value = work.validator.accept(value, what=f"the event {name!r}")
            except InputError as error:
                failures.give_up(self, CallOutcome.of_error(Fault.INPUT, error), {"event": index})
            else:
                self.record({**changes.completed(value), "event": index}, [sent[index].record])
        elif due_ms is not None and due_ms <= self.now_ms():
            # An event that came too late for this task may be in time for the next.
            self.scheduler.event_arrived(name)
            raise TimeoutError(f"no event {name!r} came within {work.expires} s")
        else:
            self.scheduler.listen(self, name)
            if due_ms is not None:
                self.scheduler.set_timer(self, due_ms)

"""The flows' functions of one run, as its turns see them."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from agentic.engine.needs import Mailbox, Needs, Wait
from agentic.executors.loop import EventLoop
from agentic.executors.threads import Threads

if TYPE_CHECKING:
    from agentic.engine.flows.forks import Source
    from agentic.engine.flows.function import Function
    from agentic.engine.resume import Restorer
    from agentic.engine.steps.flow import FlowStep
    from agentic.plans.blueprint import Blueprint

_UNWIND_SECONDS = 1.0


class Functions:
    # The run gives these, before any function begins.
    mailbox: Mailbox
    threads: Threads
    loop: EventLoop
    restorer: Restorer
    source: Source | None = None
    is_overrun = False
    # The run was left waiting, and they were not dropped.
    is_resting = False
    _rested_at = math.inf
    # Takes on the observers of a plan that a flow has called.
    observe: Callable[[Blueprint], None] = staticmethod(lambda blueprint: None)

    def __init__(self, patched: dict[str, bool]) -> None:
        self.patches = {name: [answer] for name, answer in patched.items()}
        # Ordered sets.
        self.to_begin: dict[FlowStep, None] = {}
        self.running: dict[FlowStep, None] = {}
        self.replaying: dict[FlowStep, None] = {}
        self.recursive: dict[FlowStep, None] = {}
        self.with_results: dict[FlowStep, None] = {}
        self.dropped: list[Function] = []

    def begin(self) -> None:
        while self.to_begin:
            del self.to_begin[step := next(iter(self.to_begin))]
            step.begin()

    def replay(self, is_stopped: Callable[[], bool], *, to_the_end: bool = False) -> Needs[bool]:
        """Until every stored call has been made again; no turn is taken meanwhile.

        Gives False if it was stopped, and raises `PlanChanged` if a function took another path.
        """
        while not is_stopped():
            self.mailbox.read()
            self.begin()
            watched = {
                step: step.function.busy_for()
                for step in (self.running if to_the_end else self.replaying)
            }
            if self.mailbox.messages:
                continue
            for step in self.replaying:
                if not watched[step] and step.function.history.left:
                    raise step.changed()
            if not (self.replaying or any(watched.values())):
                return True
            yield Wait(min(filter(None, watched.values()), default=0))
        return False

    def deliver(self) -> None:
        """Hand over the results that have been committed."""
        while self.with_results:
            self.with_results.popitem()[0].deliver()

    def busy_for(self) -> float:
        """0 if no function can go on by itself; else the seconds until it is worth asking again."""
        if not (self.running or self.to_begin or self.with_results):
            return 0
        seconds = next(
            filter(None, (step.function.busy_for() for step in reversed(self.running))), 0
        )
        # Only now, since a function posts before it blocks.
        has_news = self.to_begin or self.with_results or self.mailbox.messages
        return seconds or (math.inf if has_news else 0)

    def rest(self) -> None:
        self.is_resting, self._rested_at = True, time.monotonic()

    @property
    def have_moved(self) -> bool:
        """By themselves, during the rest: as on a timeout of their own."""
        moves = (step.function.active_at for step in self.running)
        return bool(self.mailbox.messages) or max(moves, default=-math.inf) > self._rested_at

    def drop(self) -> None:
        for step in list(self.running):
            step.drop()

    def unlink(self) -> None:
        self.dropped.clear()
        del self.restorer, self.observe

    def let_unwind(self) -> Needs[None]:
        until = time.monotonic() + _UNWIND_SECONDS
        for function in self.dropped:
            while not function.has_unwound and (seconds := until - time.monotonic()) > 0:
                yield Wait(seconds)

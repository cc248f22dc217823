"""Delivers a run's stored events to its observers and to the public signals, one at a time."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from contextvars import Context
from functools import cached_property
from operator import attrgetter
from typing import Any

from blinker import Signal

from agentic import signals
from agentic.engine.verification import VerificationHub
from agentic.errors import PlanError
from agentic.executors.loop import EventLoop
from agentic.journal.events import Happening, RunChanged, arguments, events_of
from agentic.journal.result import RunResult
from agentic.journal.state import RunState
from agentic.tasks.state import TaskState
from agentic.tasks.task import Task, identity

logger = logging.getLogger("agentic")
_HOOKS = ("run_changed", "prepare_attempt")
_PUBLIC_RECEIVERS = [signal.receivers for signal in signals.BY_EVENT.values()]


def update_of(observer: Any) -> Callable[..., Any] | None:
    """What hears the observer's task events, if anything does."""
    update = getattr(observer, "update", observer)
    if isinstance(observer, type):
        raise PlanError(f"pass an instance as the observer: {observer.__name__}(), not the class")
    if callable(update) and not isinstance(observer, dict | set):
        return update  # type: ignore[no-any-return]
    if isinstance(observer, VerificationHub) or any(hasattr(observer, hook) for hook in _HOOKS):
        return None
    raise PlanError(
        f"a {type(observer).__name__} is no observer; pass a function, or an object with "
        "update(event_type, task, *args)"
    )


class _Seat:
    """One observer as a blinker receiver. blinker keeps no order, so seats are numbered."""

    def __init__(self, number: int, update: Callable[..., Any]) -> None:
        self.number = number
        self.update = update

    def __call__(self, task: Task, event_type: str, **data: Any) -> Any:
        return self.update(event_type, task, *data.values())

    def __repr__(self) -> str:
        return repr(self.update)


class Audience:
    def __init__(
        self, observers: Iterable[Any], loop: EventLoop, handmade: Mapping[str, Task]
    ) -> None:
        self._loop = loop
        self._handmade = handmade
        self._observers: dict[Any, Any] = {}
        self._hubs: list[VerificationHub] = []
        self._has_preparers = False
        for observer in observers:
            self._admit(observer)
        self._has_observers = bool(self._observers or handmade)
        for id_ in handmade:
            for observer in self._own_observers(id_):
                update_of(observer)

    def _admit(self, observer: Any) -> None:
        if identity(observer) in self._observers:
            return
        if (update := update_of(observer)) is not None:
            self._signal.connect(_Seat(len(self._observers), update), weak=False)
        if isinstance(observer, VerificationHub):
            self._hubs.append(observer)
        self._has_preparers |= hasattr(observer, "prepare_attempt")
        self._observers[identity(observer)] = observer

    @cached_property
    def _signal(self) -> Signal:
        """This run's own, so that its observers never hear another's."""
        return Signal()

    def _own_observers(self, task_id: str) -> list[Any]:
        """Those added to a task made by hand, which may come and go while it runs."""
        task = self._handmade.get(task_id)
        own = task._by_hand().observers if task else {}
        return [observer for key, observer in own.items() if key not in self._observers]

    def hubs_for(self, task_id: str) -> list[VerificationHub]:
        if not (self._hubs or self._handmade):
            return []
        own = [hub for hub in self._own_observers(task_id) if isinstance(hub, VerificationHub)]
        return [hub for hub in (*self._hubs, *own) if hub.checks]

    def is_listening(self) -> bool:
        return self._has_observers or any(_PUBLIC_RECEIVERS)

    def announce(self, state: RunState, happenings: list[Happening]) -> None:
        if not self.is_listening():
            return
        for happening in happenings:
            if isinstance(happening, RunChanged):
                self._call_all("run_changed", RunResult.of(state, happening.new), *happening)
            else:
                for event in events_of(happening):
                    self.tell(*event)

    def tell(self, event_type: str, state: TaskState, data: dict[str, Any]) -> None:
        task = self._handmade.get(state.id) or Task._showing(state)
        task._state = state
        for observer in self._own_observers(state.id):
            if (update := update_of(observer)) is not None:
                self._call(update, event_type, task, *arguments(data).values())
        for seat in sorted(self._signal.receivers_for(task), key=attrgetter("number")):
            self._call(seat, task, event_type, **arguments(data))
        for receiver in list(signals.BY_EVENT[event_type].receivers_for(task)):
            self._call(receiver, task, **arguments(data))

    def prepare(self, context: Context, state: TaskState) -> None:
        """Let observers set context variables for the code that will run in this context."""
        if not (self._has_preparers or self._handmade):
            return
        task = Task._showing(state.snapshot())
        for observer in (*self._own_observers(state.id), *self._observers.values()):
            if (hook := getattr(observer, "prepare_attempt", None)) is not None:
                context.run(self._call, hook, task)

    def drain(self) -> None:
        """Wait for the observers that work in the background."""
        if self._has_observers:
            self._call_all("drain")

    def _call_all(self, method: str, *args: Any) -> None:
        own = (observer for id in self._handmade for observer in self._own_observers(id))
        for observer in ({identity(o): o for o in own} | self._observers).values():
            if (hook := getattr(observer, method, None)) is not None:
                self._call(hook, *args)

    def _call(self, receiver: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        try:
            self._loop.resolve(receiver(*args, **kwargs))
        except (Exception, SystemExit):
            logger.exception("The observer %r raised; the run goes on", receiver)

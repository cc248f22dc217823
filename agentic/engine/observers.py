"""Sends a run's stored events to its observers and then to the public signals, one at a time."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import Context
from functools import cached_property
from typing import Any

from blinker import Signal

from agentic import signals
from agentic.engine.needs import Needs
from agentic.engine.verification import VerificationHub
from agentic.errors import PlanError
from agentic.executors.loop import EventLoop
from agentic.journal.events import RunChanged, RunOrTaskChanged, arguments, events_of
from agentic.journal.result import RunResult
from agentic.journal.state import RunState
from agentic.tasks.state import TaskState
from agentic.tasks.task import Task, observer_key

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


class Observers:
    def __init__(self, given: Iterable[Any], loop: EventLoop, handmade: Mapping[str, Task]) -> None:
        self._loop = loop
        self._handmade = handmade
        self._observers: dict[Any, Any] = {}
        self.add(given)
        for id in handmade:
            for observer in self._own_observers(id):
                update_of(observer)

    def add(self, given: Iterable[Any]) -> None:
        self._observers = self._observers | {observer_key(observer): observer for observer in given}
        observers = self._observers.values()
        self._updates = [update for update in map(update_of, observers) if update is not None]
        self._hubs = [observer for observer in observers if isinstance(observer, VerificationHub)]
        self._has_preparers = any(hasattr(observer, "prepare_attempt") for observer in observers)

    @cached_property
    def _event(self) -> Signal:
        """This run's own, so that its observers never hear another's."""
        signal = Signal()
        signal.connect(self.on_event)
        return signal

    def on_event(self, task: Task, event_type: str, data: dict[str, Any]) -> Needs[None]:
        """One receiver for them all, because blinker keeps no order and cannot await."""
        own = [
            update for update in map(update_of, self._own_observers(task.id)) if update is not None
        ]
        for update in (*own, *self._updates):
            yield from self._call(update, event_type, task, *arguments(data).values())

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

    @property
    def is_listening(self) -> bool:
        return bool(self._observers or self._handmade) or any(_PUBLIC_RECEIVERS)

    def announce(self, state: RunState, unheard: list[RunOrTaskChanged]) -> Needs[None]:
        for changed in unheard:
            if isinstance(changed, RunChanged):
                yield from self._call_all("run_changed", RunResult.of(state, changed.new), *changed)
            else:
                for event in events_of(changed):
                    yield from self.send(*event)

    def send(self, event_type: str, state: TaskState, data: dict[str, Any]) -> Needs[None]:
        task = self._handmade.get(state.id) or Task._showing(state)
        task._state = state
        for _, calls in self._event.send(task, event_type=event_type, data=data):
            yield from calls
        if (public := signals.BY_EVENT[event_type]).receivers:
            for receiver, given in public.send(task, **arguments(data)):
                yield from self._await(receiver, given)

    def prepare(self, context: Context, state: TaskState) -> None:
        """Let observers set context variables for the code that will run in this context."""
        if not (self._has_preparers or self._handmade):
            return
        task = Task._showing(state.snapshot())
        for observer in (*self._own_observers(state.id), *self._observers.values()):
            if (hook := getattr(observer, "prepare_attempt", None)) is not None:
                with signals.logging_errors(hook):
                    if isinstance(given := context.run(hook, task), Awaitable):
                        self._loop.resolve(signals.heard(hook, given))

    def drain(self) -> Needs[None]:
        """Wait for the observers that work in the background."""
        if self._observers or self._handmade:
            yield from self._call_all("drain")

    def _call_all(self, method: str, *args: Any) -> Needs[None]:
        own = (observer for id in self._handmade for observer in self._own_observers(id))
        for observer in ({observer_key(o): o for o in own} | self._observers).values():
            if (hook := getattr(observer, method, None)) is not None:
                yield from self._call(hook, *args)

    def _call(self, observer: Callable[..., Any], /, *args: Any) -> Needs[None]:
        with signals.logging_errors(observer):
            if (given := observer(*args)) is not None:
                yield from self._await(observer, given)

    def _await(self, observer: Callable[..., Any], given: Any) -> Needs[None]:
        if isinstance(given, Awaitable):
            with signals.logging_errors(observer):  # The loop may have closed.
                yield self._loop.submit(signals.heard(observer, given))

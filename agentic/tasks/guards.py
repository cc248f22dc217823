"""Keeps code that a run calls from calling a guarded task directly, and so past its guards."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.arguments import signature_of
from agentic.errors import PlanError
from agentic.tasks import collector
from agentic.tasks.approval import Approval
from agentic.tasks.options import Options

if TYPE_CHECKING:
    from agentic.tasks.calls import Caller


@dataclass(slots=True, eq=False)
class Guards:
    """Those under which some code runs."""

    # None for the plan's own small functions, and for observers.
    task_id: str | None = None
    once: bool = False
    tags: tuple[str, ...] = ()
    has_approval: bool = False
    # How many people approved this start.
    approvers: int = 0
    # For a flow's function, which makes tasks of its calls.
    flow: Caller | None = None
    run_id: str | None = None
    # What it has started runs for in this attempt, and how often.
    inner_runs: dict[str, int] | None = None

    def lacks(self, options: Options, needs_people: Callable[[], bool]) -> str | None:
        if (approval := options.approval) is not None and not (
            self.has_approval and (self.approvers >= approval.count or not needs_people())
        ):
            return "approval"
        if options.once and not self.once:
            return "once"
        return None if set(options.tags) <= set(self.tags) else "tags"


_current: ContextVar[Guards | None] = ContextVar("agentic.guards", default=None)
_of_running_tasks: set[Guards] = set()
_of_own_code: set[Guards] = set()


class under:
    """A block of code that runs under these guards."""

    __slots__ = ("_guards", "_token")

    def __init__(self, guards: Guards) -> None:
        self._guards = guards

    def __enter__(self) -> None:
        self._token = _current.set(self._guards)
        (_of_own_code if self._guards.task_id is None else _of_running_tasks).add(self._guards)

    def __exit__(self, *exception: object) -> None:
        (_of_own_code if self._guards.task_id is None else _of_running_tasks).discard(self._guards)
        _current.reset(self._token)


def current_flow() -> Caller | None:
    flow = None if (current := _current.get()) is None else current.flow
    if collector.is_finalising(is_in_flow=flow is not None):
        raise GeneratorExit("the garbage collector cannot make a call")
    return flow


def require_flow(what: str) -> Caller:
    if (caller := current_flow()) is None:
        raise PlanError(f"{what} works only in the function of a @flow, and not in its tasks")
    return caller


def require_outside_run(name: str) -> None:
    if (current := _current.get()) is not None:
        where = f"task {current.task_id!r}" if current.task_id else "a run's own code"
        raise PlanError(f"flow {name!r} was called in {where}; call it from a flow, or use .run()")


def is_in_once_task() -> bool:
    return (current := _current.get()) is not None and current.once


def inner_run_key(what: Any) -> str | None:
    """Inside a task that may run again: the same for the same run in each of its attempts."""
    if (current := _current.get()) is None or current.run_id is None or current.once:
        return None
    counts = current.inner_runs = current.inner_runs or {}
    key = strict_json.digest([current.run_id, current.task_id, what])
    counts[key] = counts.get(key, 0) + 1
    return f"{key[:16]}-{counts[key]}"


def check_direct_call(
    name: str, options: Options, fn: Callable[..., Any], args: Any, kwargs: Any
) -> None:
    def needs_people() -> bool:
        assert options.approval is not None
        return _would_ask(options.approval, fn, args, kwargs)

    if (current := _current.get()) is not None:
        callers = [current]
        where = f"task {current.task_id!r}" if current.task_id else "a run's own code"
    else:
        # A thread does not inherit its maker's context, so any running task may have made it.
        is_main = threading.current_thread() is threading.main_thread()
        callers = [
            g for g in [*_of_running_tasks] if (g.flow.is_at_work if g.flow else not is_main)
        ]
        if not (callers or is_main):
            callers = [*_of_own_code]
        where = "a thread that a run may have started"
    for caller in callers:
        if guard := caller.lacks(options, needs_people):
            raise PlanError(
                f"task {name!r} was called directly in {where}, so it would run without its "
                f"{guard}. Make it a step of the plan, or give the calling task the same {guard}; "
                f"{name}.fn is the bare function"
            )


def _would_ask(approval: Approval, fn: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    if approval.when is None:
        return True
    try:
        signature = signature_of(fn)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        parameters = dict(bound.arguments)
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                parameters |= parameters.pop(name)
        answer = approval.when(parameters)
        return answer is None or bool(answer)
    except Exception:
        return True

"""A copy of a plan in which one step calls another function."""

from __future__ import annotations

import dataclasses
import gc
import sys
from collections.abc import Callable
from copy import copy
from functools import cached_property
from itertools import chain
from types import CodeType, FunctionType, ModuleType
from typing import Any

from agentic.errors import PlanError
from agentic.inputs.hints import FunctionHints
from agentic.inputs.references import Reference
from agentic.journal.names import UNDO
from agentic.plans.builtins import Builtin, Choose
from agentic.plans.flow import Flow
from agentic.plans.plan import Plan
from agentic.plans.step import Step
from agentic.tasks.definition import AnyDefinition, TaskDefinition, as_definition, is_definition
from agentic.tasks.function import TaskFunction
from agentic.text import suggest


class _AsUndo:
    """A replacement for the undo of the task at a path, not for the task."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn

    def __call__(self, **parameters: Any) -> Any:
        return self.fn(**parameters)


def replace_step(plan: Plan, path: str, fn: Callable[..., Any]) -> Plan:
    """A copy of `plan` whose step calls `fn`, under the original's options, schemas and types.

    `path` is a step's id, `step/inner` in a sub-plan, or `step/name` for a task of `choose`.
    In a flow it is the name of a call, which is replaced in the flows and graphs that it calls too.
    With `~undo` at its end, it replaces that task's undo.
    """
    if path.endswith(UNDO):
        return replace_step(plan, path.removesuffix(UNDO), _AsUndo(fn))
    if isinstance(plan, Flow):
        # What a flow will call is not known, and after a misspelling the real task would run.
        if unknown := set(path.split("/")) - (known := _names_in_use()):
            raise PlanError(
                f"no task, function or step is named {min(unknown)!r}; "
                + suggest(min(unknown), known)
            )
        return _in_flow(plan, path, fn)
    id, _, rest = path.partition("/")
    if id not in plan.steps:
        raise PlanError(f"plan {plan.name!r} has no step {id!r}; {suggest(id, plan.steps)}")
    twin = _copy_of(plan)
    step = twin.steps[id]
    work = step.work
    if isinstance(work, TaskDefinition) and not rest:
        step.work = _calling(work, fn)
    elif isinstance(work, Plan) and rest:
        step.work = replace_step(work, rest, fn)
    elif isinstance(work, Choose) and rest in work.tools:
        tools = {**work.tools, rest: _calling(work.tools[rest], fn)}
        step.work = dataclasses.replace(work, tools=tools)
    else:
        raise PlanError(f"{path!r} names no function of plan {plan.name!r}; {_fix(step, path)}")
    return twin


def _in_flow(flow: Flow[..., Any], path: str, fn: Callable[..., Any]) -> Plan:
    id, _, rest = path.partition("/")

    def stand_in(name: str, work: Any) -> Any:
        work = flow.stand_in(name, work)
        if name == id and rest and isinstance(work, Plan):
            return replace_step(work, rest, fn)
        if name == path and is_definition(work):
            return _calling(work, fn)
        if name == id:
            raise PlanError(f"{path!r} names no function that flow {flow.name!r} calls")
        return _wherever(work, path, fn)

    twin = copy(flow)
    twin._blueprint, twin.observers, twin.stand_in = None, copy(flow.observers), stand_in
    return twin


def _wherever(work: Any, path: str, fn: Callable[..., Any]) -> Any:
    """In all that a flow's call holds, or the real task would run there."""
    if isinstance(work, Flow):
        return _in_flow(work, path, fn)
    if isinstance(work, Choose):
        tools = {
            key: _calling(tool, fn) if path in (key, tool.name) else tool
            for key, tool in work.tools.items()
        }
        return dataclasses.replace(work, tools=tools)
    if not isinstance(work, Plan):
        return work
    twin = _copy_of(work)
    for id, step in twin.steps.items():
        if is_definition(step.work) and path in (id, step.work.name):
            step.work = _calling(step.work, fn)
        else:
            step.work = _wherever(step.work, path, fn)
    return twin


def _copy_of(plan: Plan) -> Plan:
    twin = copy(plan)
    twin._blueprint, twin.observers = None, copy(plan.observers)
    twin.steps = {key: _moved(step, twin) for key, step in plan.steps.items()}
    return twin


def _names_in_use() -> set[str]:
    """Of every task, plan, step and function in the process, and the text in flows' code."""
    names: set[str] = set()
    codes: list[Any] = []
    # After `gc.freeze()`, the collector does not list what was there before.
    modules = [vars(module) for module in [*sys.modules.values()] if type(module) is ModuleType]
    for each in chain(gc.get_objects(), *([*module.values()] for module in modules)):
        kind = type(each)
        if kind is FunctionType:
            names.add(each.__name__)
        elif kind is TaskDefinition or issubclass(kind, Plan):
            own = vars(each)
            names.update([own.get("name", ""), *own.get("steps", ())])
            codes.append(getattr(own.get("fn"), "__code__", None))
    for code in codes:
        if isinstance(code, CodeType):
            codes += code.co_consts
        elif isinstance(code, str):
            names.add(code)
    return names


def _fix(step: Step, path: str) -> str:
    if isinstance(work := step.work, Plan | Choose):
        inner = work.steps if isinstance(work, Plan) else work.tools
        return suggest(path, [f"{step.id}/{name}" for name in inner])
    if isinstance(work, Builtin):
        return "drive it with a ScriptedPerson, a VirtualClock or Runs.send"
    return f"write {step.id!r}"


def _moved(step: Step, plan: Plan) -> Step:
    """A reference knows its plan, so the copy needs its own."""

    def rebound(value: Any) -> Any:
        if isinstance(value, Reference):
            operations = tuple((name, rebound(argument)) for name, argument in value.operations)
            owner = plan if value.plan is step.plan else value.plan
            return Reference(value.source, value.field, operations, owner)
        if type(value) is dict:
            return {key: rebound(item) for key, item in value.items()}
        return [rebound(item) for item in value] if type(value) is list else value

    twin = copy(step)
    twin.plan, twin.template = plan, rebound(step.template)
    twin.conditions, twin.predecessors = rebound(step.conditions), rebound(step.predecessors)
    return twin


def _calling(definition: AnyDefinition, fn: Callable[..., Any]) -> AnyDefinition:
    # Not `copy`, which gives a task of a module back as it is.
    twin: AnyDefinition = object.__new__(TaskDefinition)
    vars(twin).update(vars(definition))
    if isinstance(fn, _AsUndo):
        if definition.undo is None:
            raise PlanError(f"task {definition.name!r} has no undo to replace")
        twin.undo = _calling(definition.undo, fn.fn)
        return twin
    twin.function = _StandIn(definition.function, as_definition(fn).function)
    original, given = twin.function.hints, as_definition(fn).function.hints
    lacking = [] if given.takes_extra else [n for n in original.names if n not in given.names]
    needless = sorted(given.required - {*original.names, original.context_parameter})
    if lacking or (needless and not original.takes_extra):
        raise PlanError(
            f"the replacement does not fit {definition.name}({', '.join(original.names)}); "
            "give it the same parameters, or **parameters"
        )
    return twin


class _StandIn(TaskFunction):
    """Calls one function with the type hints of another."""

    def __init__(self, original: TaskFunction, replacement: TaskFunction) -> None:
        self.fn, self.name = replacement.fn, original.name
        self._original, self._replacement = original, replacement

    @cached_property
    def hints(self) -> FunctionHints:
        hints, given = copy(self._original.hints), self._replacement.hints
        by_name = hints.context_parameter if hints.context_parameter in given.names else None
        hints.is_async, hints.context_parameter = given.is_async, given.context_parameter or by_name
        return hints

    def __reduce__(self) -> tuple[Any, ...]:
        return _StandIn, (self._original, self._replacement)

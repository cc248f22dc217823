"""The tasks that a plan document may name, and the options that it may give them."""

from __future__ import annotations

import inspect
import symtable
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

from agentic.durations import as_seconds
from agentic.errors import PlanError, Problem
from agentic.plans.plan import Plan
from agentic.tasks.approval import Approval
from agentic.tasks.definition import AnyDefinition, TaskDefinition, as_definition

Work = Callable[..., Any] | Plan
Tasks = Mapping[str, Work] | Iterable[Work] | ModuleType
Catalog = dict[str, AnyDefinition | Plan]


def catalog_of(tasks: Tasks) -> Catalog:
    """By name, from a mapping, a list or a module."""
    if isinstance(tasks, ModuleType):
        tasks = _offered_by(tasks)
    if isinstance(tasks, Mapping) and all(isinstance(name, str) for name in tasks):
        return {name: _as_work(work) for name, work in tasks.items()}
    if isinstance(tasks, str | Mapping) or not isinstance(tasks, Iterable):
        raise PlanError('tasks takes a module, a list or a mapping, as in tasks={"fetch": fetch}')
    catalog: Catalog = {}
    for work in map(_as_work, dict.fromkeys(tasks)):
        if catalog.setdefault(work.name, work) is not work:
            raise PlanError(f"two tasks are called {work.name!r}; name them in a mapping")
    return catalog


def _as_work(work: Any) -> AnyDefinition | Plan:
    return work if isinstance(work, Plan) else as_definition(work)


def _offered_by(module: ModuleType) -> dict[str, Work]:
    if hasattr(module, "__all__"):
        listed = {name: getattr(module, name, None) for name in module.__all__}
        return {
            name: value
            for name, value in listed.items()
            if isinstance(value, TaskDefinition | Plan) or inspect.isfunction(value)
        }
    own = _own_names(module)
    return {
        name: value
        for name, value in vars(module).items()
        if name in own and not name.startswith("_") and isinstance(value, TaskDefinition | Plan)
    }


def _own_names(module: ModuleType) -> set[str]:
    """What the module defines or assigns, as against what it imports."""
    try:
        symbols = symtable.symtable(inspect.getsource(module), module.__name__, "exec")
    except (OSError, TypeError):  # a notebook has no source
        homes = {name: getattr(value, "__module__", None) for name, value in vars(module).items()}
        return {name for name, home in homes.items() if home == module.__name__}
    return {symbol.get_name() for symbol in symbols.get_symbols() if symbol.is_assigned()}


def with_document_options(task: AnyDefinition, given: Mapping[str, Any]) -> AnyDefinition:
    """The task with a document's options, which add to its safeguards and remove none."""
    own, options = task.options, dict(given)
    weakened = [name for name in ("once", "approval") if given.get(name) is False]
    weakened += [name for name in ("input_schema", "output_schema") if name in given]
    weakened = [name for name in weakened if getattr(own, name)]
    if (approval := given.get("approval", False)) is not False:
        # Without the task's predicate, it asks every time.
        added = approval if isinstance(approval, dict) else {}
        asked = replace(own.approval or Approval(), when=None, **added)
        if own.approval is not None and _is_weaker(asked, own.approval):
            weakened.append("approval")
        options["approval"] = asked
    if own.context is not None and not set(given.get("context", ())) <= set(own.context):
        weakened.append("context")
    for name in {"tags", "required_outputs"} & given.keys():
        options[name] = list(dict.fromkeys([*getattr(own, name), *given[name]]))
    if weakened:
        why = (
            f"would weaken a safeguard of task {task.name!r}; remove it, or change the task's code"
        )
        raise PlanError(why, [Problem(name, why) for name in weakened])
    return task.with_options(**options)


def _is_weaker(asked: Approval, own: Approval) -> bool:
    new, old = asked.given(), own.given()
    if any(new.get(name) != value for name, value in old.items() if name != "remind"):
        return True
    # An escalation lets more people decide, and a sooner expiry may approve sooner.
    if "to" in old and new.get("escalate_to") != old.get("escalate_to"):
        return True
    if own.on_expiry != "reject" and asked.expires != own.expires:
        return True
    is_longer = own.expires and as_seconds(asked.expires or 0) > as_seconds(own.expires)
    return asked.count < own.count or bool(is_longer)

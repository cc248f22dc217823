"""The names that a flow may call, as far as they show without running it."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from agentic.plans.flow_words import flow
from agentic.plans.plan import Plan
from agentic.tasks.definition import TaskDefinition

# Code that uses one of these may take anything from a module.
_LOOK_UPS = {"getattr", "vars", "__dict__"}
_INSTALLED = {"site-packages", "dist-packages"}


def names_within_reach(function: object) -> tuple[set[str], set[str]]:
    """The tasks that its code leads to; and every text there, since any may name a step."""
    tasks: set[str] = set()
    texts: set[str] = set()
    found: list[Any] = [function]
    seen: set[int] = set()
    may_call = cache(_may_make_calls)
    for each in found:
        if id(each) in seen:
            continue
        seen.add(id(each))
        kind = type(each)
        if kind is str:
            texts.add(each)
        elif kind is TaskDefinition:
            tasks.add(each.name)
        elif kind is FunctionType:
            found += [each.__closure__, each.__defaults__, each.__kwdefaults__, vars(each)]
            found += _used_by(each, may_call) if may_call(each.__globals__.get("__name__")) else ()
        elif kind is dict:
            found += [*each.copy().items()]
        elif issubclass(kind, type):
            found += [*vars(each).values(), *each.__bases__] if may_call(each.__module__) else ()
        elif not issubclass(kind, ModuleType | FrameType):
            found += gc.get_referents(each)
    return tasks, texts


def _may_make_calls(module: object) -> bool:
    """Other libraries' code is left out, since it leads to every name in the process."""
    package, _, rest = str(module).partition(".")
    if package == "agentic" or package in sys.stdlib_module_names:
        return rest.startswith("integrations")
    names = getattr(sys.modules.get(str(module)), "__dict__", {})
    if _INSTALLED.isdisjoint(Path(names.get("__file__") or "").parts):
        return True
    return any(
        each is flow or issubclass(type(each), TaskDefinition | Plan) for each in [*names.values()]
    )


def _used_by(function: FunctionType, may_call: Callable[[str], bool]) -> Iterator[Any]:
    """Its constants, and what it names among its globals and in the modules that it uses."""
    names: set[str] = set()
    codes = [function.__code__]
    for code in codes:
        names.update(code.co_names)
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        yield from code.co_consts
    # A task that is made on the spot is named after an attribute, or the function that it wraps.
    yield from names - function.__globals__.keys()
    if "task" in names:
        yield from (*names, *function.__code__.co_freevars, *(code.co_name for code in codes))
    package = function.__globals__.get("__package__")
    imported = [sys.modules.get(path) for name in names for path in (name, f"{package}.{name}")]
    cells = gc.get_referents(*function.__closure__ or ())
    modules = [each for each in (*imported, *cells) if type(each) is ModuleType]
    spaces = [function.__globals__, *(vars(m) for m in modules if may_call(m.__name__))]
    for is_imported, space in enumerate(spaces):
        takes_any = not _LOOK_UPS.isdisjoint(names) if is_imported else "globals" in names
        for name in [*space] if takes_any else names & space.keys():
            if type(value := space[name]) is not ModuleType:
                yield value
            elif name in names and may_call(value.__name__):
                spaces += [] if any(vars(value) is each for each in spaces[1:]) else [vars(value)]

"""The worlds that the agent is measured on. They are not part of this repository."""

import os
import sys
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

VARIABLE = "AGENTIC_WORLDS"
CAP = 150


class World(NamedTuple):
    module: ModuleType
    # Takes the library's Outcome class.
    make: Callable[[Any], Any]
    seeds: range


def worlds() -> dict[str, World]:
    """Empty, with a note, unless $AGENTIC_WORLDS is a folder with crafting.py and taxi.py."""
    folder = os.environ.get(VARIABLE)
    if not folder:
        print(
            f"Skipped: set ${VARIABLE} to a folder with crafting.py and taxi.py.", file=sys.stderr
        )
        return {}
    crafting, taxi = (_load(Path(folder, f"{name}.py")) for name in ("crafting", "taxi"))
    return {
        "crafting": World(crafting, crafting.Crafting, range(10)),
        "Taxi": World(taxi, taxi.Taxi, range(10)),
        "rainy Taxi": World(taxi, lambda outcome: taxi.Taxi(outcome, rainy=True), range(5)),
    }


def _load(path: Path) -> ModuleType:
    if not path.is_file():
        raise SystemExit(f"there is no {path}; correct ${VARIABLE}")
    spec = spec_from_file_location(path.stem, path)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def make_agent(library, outcome, world: World, *, keyed=True, path=None, storage=None):
    knowledge = library.Knowledge(path, vocabulary=world.module.VOCABULARY)
    for name, done, requires in world.module.GOALS:
        knowledge.goal(name, done=done, requires=requires)
    key = world.module.key if keyed else None
    return library.Agent(world.make(outcome), knowledge=knowledge, key=key, storage=storage)


def lessons(seed: int) -> tuple[int, ...]:
    """The seed three times, then a new map."""
    return seed, seed, seed, seed + 100

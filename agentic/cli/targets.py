"""From `file.py:name`, `module:name` or a plan document to a plan."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager

from agentic.cli.clashes import kept_apart
from agentic.cli.importing import load_module
from agentic.errors import InputError
from agentic.formats.files import YAML_SUFFIXES
from agentic.operations.resources import Resources
from agentic.plans.plan import Plan
from agentic.text import suggest


def is_document(target: str) -> bool:
    return target.lower().endswith((".json", *YAML_SUFFIXES))


def load_plan(target: str, tasks: str | None = None) -> Plan:
    return _load_plans([target], tasks)[0]


def load_together(
    targets: Sequence[str], tasks: str | None, resources: str | None, executor: str = "threads"
) -> tuple[list[Plan], Resources]:
    """The plans and the resources of one worker."""
    in_code = [target for target in (*targets, resources) if target and not is_document(target)]
    sources = [split_target(target)[0] for target in in_code] + ([tasks] if tasks else [])
    with kept_apart(sources, by_name=executor != "threads"):
        plans = _load_plans(targets, tasks)
        return plans, None if resources is None else _load_resources(resources)


def _load_plans(targets: Sequence[str], tasks: str | None) -> list[Plan]:
    """`tasks` is the module or file whose tasks the documents among them may name."""
    if tasks is not None and not any(map(is_document, targets)):
        raise InputError("--tasks goes with a .json or .yaml plan document; leave it out")
    offered = () if tasks is None else load_module(tasks)
    return [
        Plan.load(target, offered) if is_document(target) else _plan_in_code(target)
        for target in targets
    ]


def target_words(target: str, tasks: str | None, executor: str) -> list[str]:
    """How a later command names the same plan, and runs it in the same place."""
    words = [target] if tasks is None else [target, "--tasks", tasks]
    return words if executor == "threads" else [*words, "--executor", executor]


def split_target(target: str) -> tuple[str, str]:
    """The file or module, and the name in it, which may be empty."""
    source, _, name = target.rpartition(":")
    return (target, "") if not source or target.endswith(".py") else (source, name)


def _load_resources(target: str) -> Resources:
    source, _, name = target.rpartition(":")
    if not source:
        raise InputError(f"--resources takes file.py:name or module:name, not {target!r}")
    names = vars(load_module(source))
    fitting = {
        key: value
        for key, value in names.items()
        if isinstance(value, Mapping | AbstractAsyncContextManager) and not key.startswith("__")
    }
    if name not in fitting:
        fix = (
            f"call it, as in `opened = {name}()`, and give that name"
            if callable(names.get(name))
            else None
        )
        raise InputError(
            f"{source} has no dict or async context manager {name!r} for --resources; "
            + (fix or suggest(name, fitting))
        )
    return fitting[name]


def _plan_in_code(target: str) -> Plan:
    source, name = split_target(target)
    module = load_module(source)
    plans = {key: value for key, value in vars(module).items() if isinstance(value, Plan)}
    if name in plans:
        return plans[name]
    if not plans:
        raise InputError(
            f'{source} has no Plan at its top level; add a @flow, or plan = Plan("name")'
        )
    if name in vars(module):
        kind = type(vars(module)[name]).__name__
        raise InputError(f"{target} is a {kind}, not a Plan; {suggest(name, plans)}")
    if name:
        raise InputError(f"{source} has no plan {name!r}; {suggest(name, plans)}")
    if len(set(plans.values())) > 1:
        choices = ", ".join(f"{source}:{key}" for key in plans)
        raise InputError(f"{source} has several plans; name one of {choices}")
    return next(iter(plans.values()))


def target_in_script(plan: Plan) -> str | None:
    """The target that names the plan, if it is a global of the running script."""
    script = sys.modules["__main__"]
    if not hasattr(script, "__file__"):
        return None
    source = script.__spec__.name if script.__spec__ else sys.argv[0]
    return next((f"{source}:{name}" for name, value in vars(script).items() if value is plan), None)

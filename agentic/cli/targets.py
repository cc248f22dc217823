"""From `file.py:name`, `module:name` or a plan document to a plan."""

import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from traceback import extract_tb, format_exception_only
from types import ModuleType
from typing import Any

import agentic
from agentic.errors import InputError
from agentic.formats.files import YAML_SUFFIXES
from agentic.plans.plan import Plan
from agentic.text import suggest

_FORM = "write file.py:name, module:name, or a .json or .yaml plan document"


def is_document(target: str) -> bool:
    return target.lower().endswith((".json", *YAML_SUFFIXES))


def load_plan(target: str, tasks: str | None = None) -> Plan:
    return load_plans([target], tasks)[0]


def load_plans(targets: Sequence[str], tasks: str | None) -> list[Plan]:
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


def load_resources(target: str) -> Mapping[str, Any]:
    source, _, name = target.rpartition(":")
    if not source:
        raise InputError(f"--resources takes file.py:name or module:name, not {target!r}")
    names = vars(load_module(source))
    dicts = {k: v for k, v in names.items() if isinstance(v, Mapping) and not k.startswith("__")}
    if name not in dicts:
        raise InputError(f"{source} has no dict {name!r} for --resources; {suggest(name, dicts)}")
    return dicts[name]


def _plan_in_code(target: str) -> Plan:
    source, name = split_target(target)
    module = load_module(source)
    plans = {key: value for key, value in vars(module).items() if isinstance(value, Plan)}
    if name in plans:
        return plans[name]
    if not plans:
        raise InputError(f'{source} has no Plan at its top level; add one: plan = Plan("name")')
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


def load_module(source: str) -> ModuleType:
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise InputError(f"there is no file {source}; check the path, which starts in {Path.cwd()}")
    if not is_file and not all(part.isidentifier() for part in source.split(".")):
        raise InputError(f"{source!r} is neither a .py file nor a module; {_FORM}")
    _make_importable(Path.cwd())
    try:
        return _import_file(Path(source).resolve()) if is_file else import_module(source)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise InputError(
                f"there is no module {source!r} here or installed; {_FORM}"
                if not is_file
                else _import_failure(source, error)
            ) from error
        raise InputError(_import_failure(source, error)) from error


def _make_importable(directory: Path) -> None:
    if str(directory) not in sys.path:
        sys.path.insert(0, str(directory))


def _import_file(path: Path) -> ModuleType:
    """Under the name that `import` would give it, so that pickle and relative imports work."""
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    _make_importable(root)
    if root != path.parent and str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    packages = path.parent.relative_to(root).parts
    if packages:
        import_module(".".join(packages))
    name = ".".join([*packages, path.stem.replace(".", "_")])
    while name in sys.modules or name in sys.stdlib_module_names:
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    spec = spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _import_failure(source: str, error: BaseException) -> str:
    lines = [f"cannot import {source}"]
    for frame in extract_tb(error.__traceback__):
        is_ours = Path(frame.filename).is_relative_to(Path(agentic.__file__).parent)
        if not is_ours and "importlib" not in frame.filename:
            lines += [f'  File "{frame.filename}", line {frame.lineno}', f"    {frame.line}"]
    lines.append("".join(format_exception_only(error)).rstrip())
    if isinstance(error, SystemExit):
        lines.append('Put what it does as a script under `if __name__ == "__main__":`')
    return "\n".join(lines)

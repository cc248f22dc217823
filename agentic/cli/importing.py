"""Importing the file or module that a command line names."""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from traceback import extract_tb, format_exception_only
from types import ModuleType

import agentic
from agentic.errors import InputError

_FORM = "write file.py:name, module:name, or a .json or .yaml plan document"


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
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and not is_file and f"{source}.".startswith(f"{missing}."):
            raise InputError(f"there is no module {source!r} here or installed; {_FORM}") from error
        raise InputError(_import_failure(source, error)) from error


def _make_importable(directory: Path) -> None:
    if str(directory) not in sys.path:
        sys.path.insert(0, str(directory))


def import_root(file: Path) -> Path:
    """The folder that holds the file, or its outermost package."""
    root = file.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    return root


def _import_file(path: Path) -> ModuleType:
    """Under the name that `import` would give it, so that pickle and relative imports work."""
    root = import_root(path)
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

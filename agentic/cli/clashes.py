"""Refusing targets that would get each other's modules.

A process has one module of each name, and a task may import at any time. So two targets that
mean different files by one name cannot share a process.
"""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from itertools import permutations
from pathlib import Path

from agentic.cli.importing import import_root
from agentic.errors import InputError

_IMPORTERS = ("import_module", "__import__")


class _Source:
    """A file or module that the command line names, as it would import if it were alone."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.file = Path(name).resolve() if name.endswith(".py") else None
        self.root = import_root(self.file) if self.file else Path.cwd()
        beside = self.file.parent if self.file else self.root
        self.folders = [str(self.root), str(Path.cwd()), str(beside)]
        self._path = [*self.folders[:2], *sys.path, str(beside)]
        # The first part of its own name as a module.
        top = self.file.relative_to(self.root).parts[0] if self.file else name
        self.top = top.partition(".")[0]
        self.imports: set[str] = set()

    def place_of(self, module: str) -> str | None:
        return _place(module, self._path)

    def read_imports(self) -> None:
        """Of its own code, inside functions too."""
        is_lone_file = self.file is not None and self.file.parent == self.root
        waiting = list(_imported_by(self.file)) if self.file and is_lone_file else [self.top]
        while waiting:
            if (module := waiting.pop()) in self.imports:
                continue
            self.imports.add(module)
            if (place := _place(module, self.folders)) and place == self.place_of(module):
                for file in Path(place).rglob("*.py") if Path(place).is_dir() else [Path(place)]:
                    waiting += _imported_by(file)


@contextmanager
def kept_apart(names: Iterable[str], *, by_name: bool) -> Iterator[None]:
    """Import the sources inside this. With `by_name`, other processes import them again."""
    sources = [_Source(name) for name in dict.fromkeys(names)]
    if len({tuple(source.folders) for source in sources}) < 2:
        yield
        return
    for source in sources:
        source.read_imports()
        source.imports.update([source.top] * by_name)
    _refuse_clashes(sources)
    before = set(sys.modules)
    yield
    # An import by a computed name shows only now.
    for module in set(sys.modules) - before - {source.top for source in sources}:
        for source in sources:
            if "." not in module and _place(module, [str(source.root)]):
                source.imports.add(module)
    _refuse_clashes(sources)


def _refuse_clashes(sources: list[_Source]) -> None:
    for one, other in permutations(sources, 2):
        for module in sorted(one.imports):
            mine, theirs = one.place_of(module), other.place_of(module)
            is_in_front = other.root != Path.cwd() and theirs == _place(module, [str(other.root)])
            if mine and theirs and mine != theirs and (is_in_front or module in other.imports):
                raise InputError(
                    f"{one.name} and {other.name} cannot share a process: the module {module!r} is "
                    f"{mine} for the first and {theirs} for the second. Start one process for "
                    "each, or rename one of those two, or make each folder a package with a name "
                    "of its own (add __init__.py, and import with `from . import ...`)"
                )


def _place(module: str, path: list[str]) -> str | None:
    """The module's file, or its package's folder."""
    if (spec := PathFinder.find_spec(module, path)) is None:
        return None
    return next(iter(spec.submodule_search_locations or ()), spec.origin)


def _imported_by(file: Path) -> Iterator[str]:
    # Importing a file that cannot be read will say what is wrong with it.
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            yield from filter(None, (name.partition(".")[0] for name in _named_in(node)))


def _named_in(node: ast.AST) -> list[str]:
    match node:
        case ast.Import(names=aliases):
            return [alias.name for alias in aliases]
        case ast.ImportFrom(module=str(module), level=0):
            return [module]
        case ast.Call(
            func=ast.Name(id=called) | ast.Attribute(attr=called),
            args=[ast.Constant(value=str(module)), *_],
        ) if called in _IMPORTERS:
            return [module]
    return []

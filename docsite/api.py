"""The API reference: a page for each group of names in docs/reference.md, from docstrings."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module

from agentic import signals

# What a public call takes or gives, shown after it under a title of its own.
_COMPANIONS = {
    "agentic.flow": {
        "agentic.plans.flow_words.FlowWords": "Inside a flow",
        "agentic.plans.flow_words.FlowOptions": "Options of @flow",
        "agentic.plans.flow_words.AskOptions": "Options of flow.ask",
    },
    "agentic.task": {
        "agentic.tasks.options.TaskOptions": "Options of @task",
        "agentic.tasks.definition.TaskDefinition": "What @task gives",
    },
    "agentic.Schedules": {"agentic.operations.schedules.backfill.Backfill": "What backfill gives"},
    "agentic.StoredSchedule": {"agentic.operations.schedules.managing.Skip": "Skipped times"},
    "agentic.Step": {"agentic.inputs.references.Reference": "References"},
    "agentic.Plan": {
        "agentic.plans.plan.RunOptions": "Options of run",
        "agentic.plans.plan.SubmitOptions": "Options of submit",
    },
}
_STORES = ["BaseStore", "MemoryStore", "PostgresStore", "SqliteStore"]
# Names that show only these members. The stores' methods are described once, by the protocols.
_MEMBERS = {
    "signals": list(signals.BY_EVENT),
    "StoreContract": [],
    **{name: [] for name in _STORES},
}
_NAME = re.compile(r"`(\w+)`")


@dataclass
class Section:
    title: str
    module: str
    names: list[str] = field(default_factory=list)
    # Names that it exports too, but that an earlier section shows: each with its path there.
    shared: dict[str, str] = field(default_factory=dict)

    @property
    def page(self) -> str:
        return f"api/{self.title.lower().replace(' ', '-')}.md"

    def markdown(self) -> str:
        parts = [f"# {self.title}", f"Import these from `{self.module}`."]
        if self.shared:
            links = ", ".join(f"[`{name}`][{path}]" for name, path in self.shared.items())
            parts.append(f"It also exports {links}.")
        for name in self.names:
            path = f"{self.module}.{name}"
            parts.append(_entry(path, **{"members": _MEMBERS[name]} if name in _MEMBERS else {}))
            if name in _STORES:
                parts.append("Its methods are [the protocol's][agentic.stores.StoreProtocol].")
            for other, title in _COMPANIONS.get(path, {}).items():
                parts.append(_entry(other, heading=title, toc_label=title))
        return "\n\n".join(parts) + "\n"


def _entry(path: str, **options: object) -> str:
    lines = [f"      {name}: {json.dumps(value)}" for name, value in options.items()]
    return "\n".join([f"::: {path}", *(["    options:", *lines] if lines else [])])


def _rows(reference: str) -> Iterator[tuple[str, str, str, str]]:
    """Each row that lists names: its section's title, its module, the row, and the names' cell."""
    top = title = ""
    for line in reference.splitlines():
        if line.startswith("## "):
            top = line[3:]
        elif line.startswith("### "):
            title = line[4:]
        elif top == "`agentic`" and line.startswith("| `"):
            yield title, "agentic", line, line.split(" | ")[0]
        elif top == "Other modules" and (module := re.match(r"\| \[`([\w.]+)`\]", line)):
            yield module[1], module[1], line, line.split(" | ")[1]


def _paths(reference: str) -> dict[str, str]:
    """For each public path, the first one that leads to the same object."""
    first: dict[tuple[str, int], str] = {}
    paths = {}
    for _, module, _, cell in _rows(reference):
        for name in _NAME.findall(cell):
            path, value = f"{module}.{name}", getattr(import_module(module), name)
            paths[path] = first.setdefault((name, id(value)), path)
    return paths


def sections(reference: str) -> list[Section]:
    found: dict[str, Section] = {}
    paths = _paths(reference)
    for title, module, _, cell in _rows(reference):
        section = found.setdefault(title, Section(title, module))
        for name in _NAME.findall(cell):
            if (path := paths[f"{module}.{name}"]) == f"{module}.{name}":
                section.names.append(name)
            else:
                section.shared[name] = path
    return list(found.values())


def with_links(reference: str) -> str:
    """The page, with each name leading to its entry."""
    paths, linked = _paths(reference), reference
    for _, module, row, cell in _rows(reference):
        links = cell
        for name in _NAME.findall(cell):
            links = links.replace(f"`{name}`", f"[`{name}`][{paths[f'{module}.{name}']}]")
        linked = linked.replace(row, row.replace(cell, links, 1))
    for word, path in [
        ("Task", "agentic.tasks.options.TaskOptions"),
        ("Run", "agentic.plans.plan.RunOptions"),
    ]:
        heading = f"\n## {word} options\n"
        linked = linked.replace(heading, f"{heading}\n[Types, meanings and defaults][{path}].\n")
    return linked

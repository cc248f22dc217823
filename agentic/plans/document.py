"""From a JSON or YAML document to a `Plan`. It reaches only the tasks that it is handed."""

from __future__ import annotations

import os
from functools import cache, partial
from typing import Any

from agentic import schemas
from agentic.errors import InputError, PlanError, Problem
from agentic.formats import Document, open_document
from agentic.inputs.references import Reference
from agentic.inputs.transformer import InputTransformer
from agentic.inputs.validator import InputValidator
from agentic.inputs.values import json_problems
from agentic.plans import builtins
from agentic.plans.document_catalog import Catalog, Tasks, catalog_of, with_document_options
from agentic.plans.document_values import Findings, Values, loose_path
from agentic.plans.plan import Plan
from agentic.plans.step import Step
from agentic.strict_json import Path, format_path
from agentic.tasks.definition import AnyDefinition
from agentic.text import printable, suggest

_KINDS = ("task", "plan", "ask", "sleep", "wait_for", "choose")
_ASK_KEYS = ("to", "not_by", "remind", "escalate_after", "escalate_to", "default", "suggest")
_MOST_ROUNDS = 100
# Put in place of the parts that are judged on their own.
_VALID_STEP = {"sleep": 0}
_VALID_PLAN = {"steps": {"step": _VALID_STEP}}


def load(path: str | os.PathLike[str], tasks: Tasks, *, trusted: bool) -> Plan:
    try:
        file = open_document(path)
    except InputError as error:
        raise PlanError(str(error)) from None
    return build(file.value, tasks, trusted=trusted, file=file)


def build(document: Any, tasks: Tasks, *, trusted: bool, file: Document | None = None) -> Plan:
    summary = printable(f"{file.source if file else 'the plan document'} is not a valid plan")
    if problems := json_problems(document):
        raise PlanError(summary, problems)
    builder = _Builder(catalog_of(tasks), trusted=trusted)
    plan = builder.plan(document, (), "plan")
    try:
        plan.check()
    except PlanError as error:
        for problem in error.problems:
            builder.findings.add(builder.place_of(problem), problem.message)
    if not (found := list(dict.fromkeys(builder.findings.problems))):
        return plan
    if file:
        found.sort(key=lambda problem: file.line_of(problem[0]))
        found = [(at, f"line {file.line_of(at)}: {message}") for at, message in found]
    raise PlanError(summary, [Problem(printable(format_path(at)), text) for at, text in found])


@cache
def _validator(part: str | None) -> InputValidator:
    whole = schemas.load("plan")
    schema = {"$ref": f"#/$defs/{part}", "$defs": whole["$defs"]} if part else whole
    return InputValidator(schema, trusted=True)


def _stand_in(**parameters: Any) -> Any:
    """Takes the place of a step that is wrong, so that the others can still be checked."""


def _is_met(condition: Reference, step: str, output: Any) -> bool:
    return bool(InputTransformer({step: output}).transform(condition))


class _Builder:
    def __init__(self, catalog: Catalog, *, trusted: bool) -> None:
        self.findings = Findings()
        self._catalog = catalog
        self._trusted = trusted
        self._steps: set[Path] = set()

    def _unsound(self, node: Any, part: str | None, at: Path) -> set[str | int]:
        """Report what the schema refuses, and give the keys under which it lies."""
        keys: set[str | int] = set()
        for problem in _validator(part).problems(node):
            path = loose_path(problem.path)
            self.findings.add((*at, *path), problem.message)
            keys.add(path[0] if path else "")
        return keys

    def _refuse_untrusted(self, node: dict[str, Any], at: Path, *keys: str) -> None:
        for key in keys:
            if key in node and not self._trusted:
                self.findings.add((*at, key), "an untrusted document may not set this; remove it")

    def plan(self, node: Any, at: Path, name: str) -> Plan:
        if not isinstance(node, dict):
            self.findings.add(at, "must be an object with a name and steps")
            return Plan(name)
        steps = node["steps"] if isinstance(node.get("steps"), dict) else {}
        head = node | _VALID_PLAN if steps else node
        unsound = self._unsound(head, "plan" if at else None, at)
        self._refuse_untrusted(node, at, "escalate")
        settings = {"name": name}
        for key in ("name", "goal", "inputs", "version", "escalate"):
            if key in node and key not in unsound:
                with self.findings.catching((*at, key)):
                    Plan(**{"name": name, key: node[key]})
                    settings[key] = node[key]
        plan = Plan(**settings)  # type: ignore[arg-type]
        values = Values(plan, steps, self.findings, trusted=self._trusted)
        sound = {}
        for id, step in steps.items():
            self._steps.add(here := (*at, "steps", id))
            with self.findings.catching(here):
                sound[id] = self._add_step(plan, id, step, values, here)
        for id, step in sound.items():
            self._connect(plan.steps[id], step, values, (*at, "steps", id))
        return plan

    def _add_step(self, plan: Plan, id: str, node: Any, values: Values, at: Path) -> dict[str, Any]:
        """Gives those of the step's fields that meet the schema."""
        if not isinstance(node, dict):
            self.findings.add(at, "must be an object, such as {task: fetch, with: {order_id: 7}}")
            plan.add(id, _stand_in)
            return {}
        unsound = self._unsound(
            node | {"plan": _VALID_PLAN} if "plan" in node else node, "stepFields", at
        )
        self._refuse_untrusted(node, at, "options", "on_failure", "default", "remind")
        fields = {key: value for key, value in node.items() if key not in unsound}
        work = None
        if len(kinds := [kind for kind in _KINDS if kind in node]) != 1:
            self.findings.add(at, f"needs exactly one of {', '.join(_KINDS)}")
        elif kinds[0] in fields:
            with self.findings.catching((*at, kinds[0])):
                work = self._work(kinds[0], fields, values, at)
        parameters = values.members(fields.get("with", {}), (*at, "with"))
        for name in parameters:
            if name.startswith("$"):
                why = "`with` maps parameters to values, as in with: {id: {$from: order.id}}"
                self.findings.add((*at, "with", name), why)
                work = None
        # A misspelt or unreadable `with` would make every parameter look missing.
        lacks_parameters = bool(unsound) and "with" not in fields
        step = plan.add(id, _stand_in if work is None or lacks_parameters else work, **parameters)
        if "until" in unsound:
            step.until(bool)
        return fields

    def _work(self, kind: str, fields: dict[str, Any], values: Values, at: Path) -> Any:
        if kind == "plan":
            return self.plan(fields[kind], (*at, kind), str(at[-1]))
        if kind == "task":
            work = self._named(fields[kind])
            if "options" in fields and self._trusted:
                with self.findings.catching((*at, "options")):
                    return with_document_options(_only_task(work), fields["options"])
            return work
        subject = values.value(fields[kind], (*at, kind))
        more: dict[str, Any] = {
            key: fields[key] for key in ("schema", "expires", "on_failure") if key in fields
        }
        if "schema" in more:
            del more["schema"]
            with self.findings.catching((*at, "schema")):
                more["schema"] = InputValidator(fields["schema"]).schema
        if kind == "ask":
            more |= {
                key: values.value(fields[key], (*at, key)) for key in _ASK_KEYS if key in fields
            }
        if kind != "choose":
            return getattr(builtins, kind)(subject, **more)
        tools = {}
        for index, name in enumerate(fields.get("among", ())):
            with self.findings.catching((*at, "among", index)):
                tools[name] = _only_task(self._named(name))
        return builtins.choose(subject, tools, **more) if tools else None

    def _named(self, name: str) -> AnyDefinition | Plan:
        if name not in self._catalog:
            fix = suggest(name, self._catalog)
            if not self._catalog:
                fix = "hand some over with tasks= or --tasks; a module offers its own @tasks"
            raise PlanError(f"there is no task {name!r}; {fix}")
        return self._catalog[name]

    def _connect(self, step: Step, fields: dict[str, Any], values: Values, at: Path) -> None:
        after, steps = fields.get("after", []), step.plan.steps
        for id in [after] if isinstance(after, str) else after:
            if id in steps:
                step.after(steps[id])
            else:
                self.findings.add((*at, "after"), f"there is no step {id!r}; {suggest(id, steps)}")
        if fields.get("optional"):
            step.optional()
        if "when" in fields:
            step.when(values.condition(fields["when"], (*at, "when")))
        if "until" in fields:
            condition = values.of_loop(step.id).condition(fields["until"], (*at, "until"))
            limit = int(fields.get("limit", _MOST_ROUNDS))
            if limit > _MOST_ROUNDS and not self._trusted:
                self.findings.add((*at, "limit"), f"is at most {_MOST_ROUNDS} if untrusted")
            step.until(partial(_is_met, condition, step.id), limit)

    def place_of(self, problem: Problem) -> Path:
        """Where a problem that `check` found, such as at `deploy/probe.url`, was written."""
        ids, _, parameter = problem.path.partition(".")
        at: Path = ()
        for id in ids.split("/"):
            inner = (*at, "plan", "steps", id) if at else ("steps", id)
            if inner not in self._steps:  # inside a plan that was handed in
                return (*at, "task", problem.path) if at else ()
            at = inner
        if parameter:
            return (*at, "with", *loose_path(parameter))
        written = self.findings.references.get(problem.message.partition(": ")[0], ())
        return next((path for path in written if path[: len(at)] == at), at)


def _only_task(work: AnyDefinition | Plan) -> AnyDefinition:
    if isinstance(work, Plan):
        raise PlanError(f"{work.name!r} is a plan, and this takes only a task")
    return work

"""A run's first records: creating it, or making sure that a resume asks for the same run."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from agentic import strict_json
from agentic.engine.rules.versions import upgrade_inputs
from agentic.errors import InputError, PlanChanged, Problem
from agentic.inputs.hints import to_json
from agentic.inputs.references import secret_paths, with_secrets_at
from agentic.inputs.traits import unset_in
from agentic.journal import names
from agentic.journal.state import RunState
from agentic.journal.terms import GivenTerms
from agentic.journal.writer import Journal
from agentic.plans.blueprint import Blueprint
from agentic.tasks.amounts import as_limits
from agentic.tasks.guards import inner_run_key

_NO_INPUTS = strict_json.digest({})


def new_run_id(plan_name: str, key: str | None = None) -> str:
    return f"{'-'.join(plan_name.split())[:60]}-{key or os.urandom(6).hex()}"


def as_object(value: Any, what: str) -> dict[str, Any]:
    value = to_json(dict(value) if isinstance(value, Mapping) else value, what=what)
    if not isinstance(value, dict):
        raise InputError(f'{what} must be a dict, such as {{"order_id": "A-17"}}')
    strict_json.check_size(value, what)
    return value


def _with_secrets(inputs: Any, blueprint: Blueprint) -> dict[str, Any]:
    """The inputs as JSON. They may name a secret wherever the plan takes one."""
    what, paths = "the run's input", [path for path in secret_paths(inputs) if path]
    given: dict[str, Any] = with_secrets_at(as_object(inputs, what), paths)
    taken = {path for path, _, _ in blueprint.secret_inputs.parts_of(given)}
    fix = "hint the parameter that takes it as SecretStr, or give secret() in plan.add"
    if problems := [Problem(strict_json.format_path(p), fix) for p in paths if p not in taken]:
        raise InputError(f"{what} names a secret where the plan takes none", problems)
    return given


def inputs_record(inputs: Mapping[str, Any]) -> dict[str, Any]:
    paths = [list(path) for path in secret_paths(inputs)]
    return {"inputs": inputs, "secrets": paths} if paths else {"inputs": inputs}


class Opening:
    """What the caller gave. It is checked before the store is touched, as far as it can be."""

    def __init__(
        self,
        blueprint: Blueprint,
        inputs: Any,
        user_context: Any,
        budget: Any = None,
        terms: GivenTerms | None = None,
    ) -> None:
        self._blueprint = blueprint
        self._terms = terms
        self.given = None if inputs is None else _with_secrets(inputs, blueprint)
        self._context = None if user_context is None else as_object(user_context, "user_context")
        self._budget = None if budget is None else as_limits(budget)
        self._valid: dict[str, Any] | None = None

    def inner_run_id(self) -> str | None:
        """For a run without an id that a task starts: its next attempt must not pay again."""
        blueprint = self._blueprint
        key = inner_run_key([blueprint.plan.name, self.given]) if blueprint.has_once else None
        return key and new_run_id(blueprint.plan.name, key)

    def valid_inputs(self) -> dict[str, Any]:
        if self._valid is None:
            self._valid = self._blueprint.validate_inputs(self.given or {})
        return self._valid

    def create(self, journal: Journal) -> None:
        basis = strict_json.digest(self.given) if self.given else _NO_INPUTS
        self.create_with(journal, self.valid_inputs(), basis, {})

    def create_with(
        self, journal: Journal, inputs: Mapping[str, Any], basis: str | None, more: dict[str, Any]
    ) -> None:
        plan = self._blueprint.plan
        payload = {"plan": plan.name, **inputs_record(inputs), "basis": basis, **more}
        if self._terms and (terms := self._terms.at(journal.store.clock.now_ms()).to_dict()):
            payload["queue"] = payload.get("queue", {}) | terms
        if plan.version != 1:
            payload["version"] = plan.version
        journal.stage_for_run(names.RUN_INPUTS, payload)
        journal.stage_for_run(names.RUN_OUTLINE, self._blueprint.outline)

    def update_context(self, journal: Journal, default: dict[str, Any] | None = None) -> None:
        context = default if self._context is None else self._context
        if context is not None and context != journal.state.user_context:
            journal.stage_for_run(names.RUN_CONTEXT, {"user_context": context})

    def update_budget(self, journal: Journal, default: dict[str, float] | None = None) -> None:
        given = default if self._budget is None else self._budget
        if given is not None and given != journal.state.budget.given:
            journal.stage_for_run(names.RUN_BUDGET, {"given": given})

    def require_same(self, state: RunState) -> None:
        name = self._blueprint.plan.name
        if state.plan != name:
            raise PlanChanged(
                f"run {state.run_id!r} belongs to the plan {state.plan!r}, not {name!r}; "
                "resume it with that plan, or use another run id"
            )
        if self.given is None or strict_json.digest(self.given) == state.root.basis:
            return
        stored, given = upgrade_inputs(self._blueprint, state), self.valid_inputs()
        if problems := [
            Problem(key, "differs from what the run was started with")
            for key in {**stored, **given}
            if key not in unset_in(stored) & unset_in(given)
            and (key in stored, strict_json.canonical(stored.get(key)))
            != (key in given, strict_json.canonical(given.get(key)))
        ]:
            raise InputError(
                f"run {state.run_id!r} has other inputs. To resume it, leave the inputs out; "
                "for a new run, use another run id",
                problems,
            )

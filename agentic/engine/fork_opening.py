"""A fork's first records: creating it from its source, or making sure that it is that fork."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from agentic.engine.flows.forks import Source
from agentic.engine.fork import Forker, describe_fork
from agentic.engine.opening import Opening
from agentic.engine.rules import family
from agentic.engine.rules.versions import upgrade_inputs
from agentic.engine.steps.sub_plan import Root
from agentic.engine.undo.sharing import given_up_in_family
from agentic.errors import (
    InputError,
    PlanChanged,
    RunBusy,
)
from agentic.journal.state import RunState
from agentic.stores import StoreProtocol


def source_of(store: StoreProtocol, run_id: str, redo: Collection[str]) -> Source:
    head, run = store.head(run_id), RunState.load(store, run_id)
    return Source(run, redo, given_up_in_family(store, run), head)


def has_changed(store: StoreProtocol, source: Source) -> bool:
    """Since it was read, it has gone on or was pruned, or a relative has undone an output."""
    if store.head(source.run.run_id) != source.head:
        return True
    return given_up_in_family(store, source.run) != source.given_up


class ForkOf(NamedTuple):
    source_id: str
    redo: Collection[str]

    def create(self, root: Root, opening: Opening) -> Forker:
        journal, blueprint = root.journal, root.blueprint
        root.functions.source = kept_from = source_of(journal.store, *self)
        source = kept_from.run
        if source.plan != (name := blueprint.plan.name):
            raise PlanChanged(
                f"run {source.run_id!r} belongs to the plan {source.plan!r}, not {name!r}; "
                "fork it with that plan"
            )
        fork = {"fork": describe_fork(blueprint, source, self.redo)}
        if source.terms.labels:
            fork["queue"] = {"labels": source.terms.labels}
        opening.create_with(journal, upgrade_inputs(blueprint, source), source.root.basis, fork)
        opening.update_context(journal, source.user_context)
        opening.update_budget(journal, source.budget.limits)
        return Forker(root, kept_from, self.redo)

    def tell_source(self, root: Root) -> None:
        """From now on the source knows of the fork, and asks before it undoes what they share."""
        store, source = root.journal.store, root.functions.source
        family.tell_source(store, self.source_id, root.run.run_id)
        if source is None or not source.run.may_undo:
            return
        if source_of(store, self.source_id, ()).given_up - source.given_up:
            raise RunBusy(f"run {self.source_id!r} has just begun to be undone; fork it again")

    def require_same(self, state: RunState) -> None:
        stored = state.fork and (state.fork["source"], state.fork["redo"])
        if stored != (self.source_id, list(self.redo)):
            raise InputError(
                f"run {state.run_id!r} exists, and is not this fork of run {self.source_id!r}; "
                "give the new run another id"
            )

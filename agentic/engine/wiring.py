"""Builds a run's graph, and connects the receivers that steer it."""

from __future__ import annotations

from contextlib import suppress
from typing import TypeVar

from blinker import Signal

from agentic.engine.fork_opening import source_of
from agentic.engine.needs import Mailbox
from agentic.engine.orchestrator import PlanOrchestrator
from agentic.engine.resume import Restorer
from agentic.engine.scheduler import Scheduler
from agentic.engine.settings import RunSettings
from agentic.engine.steps.flow import FlowRoot
from agentic.engine.steps.sub_plan import Root
from agentic.errors import (
    NotFound,
)
from agentic.intervention.portal import HumanInterventionPortal
from agentic.journal.writer import Journal
from agentic.plans.blueprint import Blueprint

R = TypeVar("R", bound=Root)

# One for all runs, since its receiver needs only the store.
_intervention_requested = Signal()
_intervention_requested.connect(HumanInterventionPortal.on_intervention_requested)


def wire(blueprint: Blueprint, journal: Journal, settings: RunSettings, mailbox: Mailbox) -> Root:
    kind = FlowRoot if blueprint.plan.kind == FlowRoot.kind else Root
    root = connect(kind, blueprint, journal, settings, mailbox)
    if blueprint.has_flow and (fork := journal.state.fork):
        with suppress(NotFound):  # It was pruned, so nothing more can be kept.
            root.functions.source = source_of(journal.store, fork["source"], fork["redo"])
    return root


def connect(
    kind: type[R], blueprint: Blueprint, journal: Journal, settings: RunSettings, mailbox: Mailbox
) -> R:
    """A run's graph, with the receivers that steer it connected to its journal's signals."""
    scheduler = Scheduler(settings.concurrency)
    journal.status_change, journal.intervention_requested = Signal(), _intervention_requested
    PlanOrchestrator(blueprint.plan.name).attach(journal, scheduler)
    root = kind(blueprint, journal, scheduler)
    functions = root.functions
    functions.mailbox, functions.threads, functions.loop = mailbox, settings.threads, settings.loop
    functions.restorer = Restorer(root)
    return root

"""One call to `run`, from its claim on the run to its result."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from agentic.engine.fork import Forker, describe_fork
from agentic.engine.live import LiveRun
from agentic.engine.observers import Audience
from agentic.engine.opening import Opening, new_run_id
from agentic.engine.resume import Restorer
from agentic.engine.rules.family import tell_source
from agentic.engine.rules.once import closed_after_stragglers
from agentic.engine.rules.versions import upgrade_inputs
from agentic.engine.settings import RunSettings
from agentic.engine.turns import Control, Driver
from agentic.errors import InputError, NotFound, RunBusy, RunFailed, StoreError
from agentic.executors.loop import EventLoop
from agentic.intervention.portal import HumanInterventionPortal
from agentic.journal.result import RunResult
from agentic.journal.state import RunState
from agentic.journal.writer import Journal
from agentic.plans.blueprint import Blueprint
from agentic.stores import Claim, SqliteStore, StoreLike, StoreProtocol, open_store
from agentic.tasks.guards import Guards, under
from agentic.tasks.status import FINAL_RUNS
from agentic.tasks.task import Task


def borrowed(store: StoreLike, *, create: bool = True) -> AbstractContextManager[StoreProtocol]:
    """The store, closed afterwards unless it is the caller's own object."""
    opened = open_store(store, create=create)
    if opened is store:
        return nullcontext(opened)
    # A URL may have a password, and a path may be relative.
    location = (
        opened.path if isinstance(opened, SqliteStore) else store or os.environ["AGENTIC_STORE"]
    )
    return closed_after_stragglers(opened, location)


def _observers(blueprint: Blueprint, settings: RunSettings) -> list[Any]:
    observers: list[Any] = []
    for given in (*[plan.observers for plan in blueprint.plans], settings.observers):
        if not hasattr(given, "__iter__"):
            raise InputError("observers takes a list, as in observers=[TaskLogger()]")
        observers += given
    return observers


class RunSession:
    def __init__(
        self,
        blueprint: Blueprint,
        inputs: Any,
        settings: RunSettings,
        steer: Callable[[LiveRun], None],
        *,
        loop: EventLoop | None = None,
        handmade: Mapping[str, Task] | None = None,
        fork: tuple[str, Collection[str]] | None = None,
    ) -> None:
        self.control = Control()
        self.run_id = settings.run_id or new_run_id(blueprint.plan.name)
        self.state: RunState | None = None
        self._blueprint = blueprint
        self._settings = settings
        self._steer = steer
        self._fork = fork
        self._loop = loop or EventLoop()
        self._opening = Opening(blueprint, inputs, settings.user_context)
        self._audience = Audience(_observers(blueprint, settings), self._loop, handmade or {})

    def execute(self) -> RunResult:
        with self._open_store() as store:
            if getattr(store, "in_transaction", False):
                raise StoreError(
                    "a run commits each of its turns, so it cannot be inside store.transaction(); "
                    "run it after the block, or queue it there with plan.submit()"
                )
            if (claim := store.claim(self.run_id)) is not None:
                return self.execute_claimed(store, claim)
            row = store.get_run(self.run_id)
            if row is None or row.status not in FINAL_RUNS or self._fork is not None:
                raise RunBusy(
                    f"run {self.run_id!r} is being driven by another process or thread; "
                    "Runs(store).get(run_id) shows how it is going"
                )
            # Whoever holds it can change nothing now.
            self.state = RunState.load(store, self.run_id)
            self._opening.require_same(self.state)
            return RunResult.of(self.state)

    def execute_claimed(self, store: StoreProtocol, claim: Claim) -> RunResult:
        """`execute`, for a caller that has claimed the run already. It releases the claim."""
        try:
            with under(Guards()):
                return self._drive(Journal(store, self.run_id, claim))
        finally:
            claim.release()
            self._audience.drain()
            self._loop.close()

    def _open_store(self) -> AbstractContextManager[StoreProtocol]:
        """Bad inputs must not even leave an empty store behind."""
        if self._fork is not None:
            return borrowed(self._settings.store, create=False)
        try:
            self._opening.valid_inputs()
        except InputError as error:
            # Unless the run exists, and needs none.
            try:
                return borrowed(self._settings.store, create=False)
            except StoreError:
                raise error from None
        return borrowed(self._settings.store)

    def _drive(self, journal: Journal) -> RunResult:
        # An id that was made up just now has no records.
        journal.load(is_new=self._settings.run_id is None)
        state = journal.state
        run = LiveRun(self._blueprint, journal, self._settings.concurrency)
        restorer = self._open(run)
        if state.status in FINAL_RUNS:
            self.state = state
            return RunResult.of(state)
        self._steer(run)
        HumanInterventionPortal.steer(journal)
        restorer.restore()
        restorer.require_fit()
        if self._fork is not None and isinstance(restorer, Forker):
            tell_source(journal.store, self._fork[0], self.run_id)
        self.state = state
        Driver(run, self._settings, self._audience, self._loop, self.control).drive()
        result = RunResult.of(state)
        if result.status == "failed" and self._settings.check:
            failed = [node.state for node in run.scheduler.failed]
            first = next((task for task in failed if task.id in run.errors), failed[0])
            others = f" ({len(failed) - 1} more failed too)" if failed[1:] else ""
            raise RunFailed(
                f"run {self.run_id!r} failed at task {first.id!r}{others}: "
                f"{Task._showing(first).failure}",
                result,
            ) from run.errors.get(first.id)
        return result

    def _open(self, run: LiveRun) -> Restorer:
        journal, state, opening = run.journal, run.state, self._opening
        if state.plan is not None:
            opening.require_same(state)
            self._require_same_fork(state)
        elif self._fork is not None:
            source = RunState.load(journal.store, self._fork[0])
            opening.require_same(source)
            fork = {"fork": describe_fork(self._blueprint, source, self._fork[1])}
            opening.create_with(
                journal, upgrade_inputs(self._blueprint, source), source.root.basis, fork
            )
            opening.update_context(journal, source.user_context)
            return Forker(run, source, self._fork[1])
        elif self.control.only_resumes:
            raise NotFound(f"run {self.run_id!r} was pruned")
        else:
            opening.create(journal)
        opening.update_context(journal)
        return Restorer(run)

    def _require_same_fork(self, state: RunState) -> None:
        stored = state.fork and (state.fork["source"], state.fork["redo"])
        if self._fork is not None and stored != (self._fork[0], list(self._fork[1])):
            raise InputError(
                f"run {self.run_id!r} exists, and is not this fork; use another run id"
            )

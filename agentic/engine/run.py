"""One call to `run`: open the store, claim the run, restore it, take its turns, give the result."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

# The library must be loaded before a turn needs it, or that turn would stall the other runs.
import agentic.inputs.judge  # noqa: F401
from agentic.engine.fork import Forker
from agentic.engine.fork_opening import ForkOf, has_changed
from agentic.engine.needs import Needs, ReleaseClaim, TakeClaim
from agentic.engine.observers import Observers
from agentic.engine.opening import Opening, new_run_id
from agentic.engine.resume import Restorer
from agentic.engine.rules import queue
from agentic.engine.run_failed import run_failed
from agentic.engine.settings import RunSettings
from agentic.engine.steps.sub_plan import Root
from agentic.engine.turns import Control, Turns
from agentic.engine.undo.root import UndoRoot
from agentic.engine.wiring import connect, wire
from agentic.errors import (
    InputError,
    PlanError,
    RunBusy,
    StoreError,
)
from agentic.files.references import digests_in, held
from agentic.files.run_files import opening_from
from agentic.journal.result import RunResult
from agentic.journal.state import RunState, no_such_run
from agentic.journal.terms import GivenTerms
from agentic.journal.writer import Journal
from agentic.plans.blueprint import Blueprint
from agentic.stores import Claim, Record, StoreProtocol
from agentic.stores.borrowing import borrowed
from agentic.tasks.guards import Guards, current_flow, under
from agentic.tasks.status import FINAL_RUNS
from agentic.tasks.task import Task


def _observers(blueprint: Blueprint, settings: RunSettings) -> list[Any]:
    observers: list[Any] = []
    for given in (*[plan.observers for plan in blueprint.plans], settings.observers):
        if not hasattr(given, "__iter__"):
            raise InputError("observers takes a list, as in observers=[TaskLogger()]")
        observers += given
    return observers


class Run:
    def __init__(
        self,
        blueprint: Blueprint,
        inputs: Any,
        settings: RunSettings,
        *,
        handmade: Mapping[str, Task] | None = None,
        fork: ForkOf | None = None,
    ) -> None:
        if getattr(settings.store, "in_transaction", False):
            raise StoreError(
                "a run commits each of its turns, so it cannot be inside store.transaction(); "
                "run it after the block, or queue it there with plan.submit()"
            )
        if current_flow() is not None:
            name = blueprint.plan.name
            raise PlanError(f"a flow would run {name!r} again on each replay; use its .start(...)")
        self.control = Control()
        terms = GivenTerms(labels=settings.labels, deadline=settings.deadline)
        self._opening = Opening(blueprint, inputs, settings.user_context, settings.budget, terms)
        if settings.run_id is None and fork is None:
            settings.run_id = self._opening.inner_run_id()
        self.run_id = settings.run_id or new_run_id(blueprint.plan.name)
        self.settings = settings
        self.state: RunState | None = None
        self.journal: Journal | None = None
        # Once a rest is over: what others wrote during it.
        self._news: list[Record] | None = None
        self.blueprint = blueprint
        self._fork = fork
        self._observers = Observers(_observers(blueprint, settings), settings.loop, handmade or {})
        self._turns: list[Turns] = []

    def execute(self) -> Needs[RunResult]:
        with self._borrowed_store() as store:
            claim = yield TakeClaim(store, self.run_id)
            if claim is None:
                # It may take a while to tell whether the holder has died.
                claim = yield self._on_a_thread(partial(store.claim, self.run_id))
            if claim is None:
                return self._as_stored(store)
            return (yield from self.execute_claimed(store, claim, may_create=True))

    def execute_claimed(
        self, store: StoreProtocol, claim: Claim, *, may_create: bool = False
    ) -> Needs[RunResult]:
        """`execute`, for a caller that has claimed the run already. It releases the claim."""
        journal = self.journal = self.journal or Journal(store, self.run_id, claim)
        with under(Guards()), opening_from(journal.files):
            try:
                if self._news is not None:
                    return (yield from self._go_on(journal))
                return (yield from self._drive(journal, may_create))
            finally:
                yield ReleaseClaim(store, claim)
                for turns in self._turns:
                    yield from turns.let_tasks_clean_up()
                yield from self._observers.drain()
                if not self.is_resting:
                    self._unlink()

    def _unlink(self) -> None:
        while self._turns:
            self._turns.pop().root.unlink()

    @property
    def is_resting(self) -> bool:
        """It was left waiting, and is still whole in memory. It must be woken or dropped."""
        return bool(self._turns) and self._turns[0].is_resting

    def wake(self, claim: Claim) -> bool:
        """Have `execute_claimed` go on from memory. False if the run must be read again."""
        assert self.journal is not None
        functions, store = self._turns[0].root.functions, self.journal.store
        if functions.have_moved or (functions.source and has_changed(store, functions.source)):
            return False
        self._news = self.journal.go_on(claim)
        return self._news is not None

    def stop_if_loop_closed(self) -> None:
        """A loop that closes under `arun` cancels nothing, yet nobody waits for the run now."""
        if self.settings.loop.is_closed and not self.control.spares_only_once:
            self.control.stop_soon()
            self.settings.loop.give_up()

    def drop(self) -> Needs[None]:
        for turns in self._turns:
            yield from turns.drop()
        self._unlink()

    def _go_on(self, journal: Journal) -> Needs[RunResult]:
        yield from self._turns[0].take(self._news)
        if journal.state.status == "undoing" and self.control.go_on():
            yield from self._undo(journal)
        return RunResult.of(journal.state)

    @contextmanager
    def _borrowed_store(self) -> Iterator[StoreProtocol]:
        """Bad inputs must not even leave an empty store behind. A run that exists needs none."""
        refusal = None
        if self._fork is None:
            try:
                self._opening.valid_inputs()
            except InputError as error:
                refusal = error
        try:
            with borrowed(self.settings.store, create=not (refusal or self._fork)) as store:
                refusal = None
                yield store
        except StoreError:
            if refusal is None:
                raise
            raise refusal from None

    def _on_a_thread(self, work: Callable[[], Any]) -> Future[Any]:
        """For what would hold up the driver's other runs."""

        def do() -> None:
            try:
                done.set_result(work())
            except BaseException as error:
                done.set_exception(error)

        done: Future[Any] = Future()
        self.settings.threads.submit(do)
        return done

    def _as_stored(self, store: StoreProtocol) -> RunResult:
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

    def _drive(self, journal: Journal, may_create: bool) -> Needs[RunResult]:
        # An id that was made up just now has no records.
        journal.load(is_new=self.settings.run_id is None)
        state = journal.state
        root = wire(self.blueprint, journal, self.settings, self.control.mailbox)
        root.functions.observe = partial(self._observe, journal)
        if state.plan is None and not may_create:
            raise no_such_run(self.run_id)
        restorer = self._open(root)
        cause = None
        where = state.ending.get("where") or f"because {state.ending.get('note')}"
        if not (state.is_final or state.status == "undoing"):
            if not queue.admit(journal):
                self.state = state
                return RunResult.of(state)
            yield from self._advance(root, restorer)
            if self.settings.check and state.outcome == "failed":
                where, cause = root.why_failed()
        self.state = state
        if state.status == "undoing" and self.control.go_on():
            yield from self._undo(journal)
        result = RunResult.of(state)
        if result.status == "failed" and self.settings.check:
            raise run_failed(result, where) from cause
        return result

    def _advance(self, root: Root, restorer: Restorer) -> Needs[None]:
        journal, state = root.journal, root.run
        if held and digests_in(inputs := state.root.parameters):
            yield self._on_a_thread(partial(journal.files.keep, inputs))
        with queue.cancelled_if_unfit(journal):
            restorer.restore()
            restorer.require_fit()
        if self._fork is not None and isinstance(restorer, Forker):
            self._fork.tell_source(root)
        self.state = state
        yield from self._take_turns(root)

    def _undo(self, journal: Journal) -> Needs[None]:
        root = connect(UndoRoot, self.blueprint, journal, self.settings, self.control.mailbox)
        root.functions.observe = partial(self._observe, journal)
        if (yield from root.prepare(lambda: self.control.is_stopped)):
            yield from self._take_turns(root)

    def _take_turns(self, root: Root) -> Needs[None]:
        self._turns.append(turns := Turns(root, self.settings, self._observers, self.control))
        return turns.take()

    def _observe(self, journal: Journal, called: Blueprint) -> None:
        self._observers.add(_observers(called, self.settings))
        journal.is_heard |= self._observers.is_listening

    def _open(self, root: Root) -> Restorer:
        journal, state, opening = root.journal, root.run, self._opening
        if state.plan is not None:
            opening.require_same(state)
            if self._fork is not None:
                self._fork.require_same(state)
        elif self._fork is not None:
            return self._fork.create(root, opening)
        else:
            opening.create(journal)
        opening.update_context(journal)
        opening.update_budget(journal)
        return Restorer(root)

"""The engine as `Plan` and `Task` call it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from agentic.engine import interrupts
from agentic.engine.driver import Done, Driven, drive_here
from agentic.engine.flows.ending import rejection
from agentic.engine.fork_opening import ForkOf
from agentic.engine.needs import Mailbox, Needs
from agentic.engine.opening import Opening
from agentic.engine.orchestrator import PlanOrchestrator
from agentic.engine.preview import Previewer
from agentic.engine.run import Run
from agentic.engine.settings import RunSettings
from agentic.engine.shared_driver import drive_shared
from agentic.engine.submission import Submission
from agentic.engine.wiring import wire
from agentic.errors import RunFailed, StoreError
from agentic.executors.loop import callers_loop
from agentic.files.run_files import RunFiles, opening_from
from agentic.intervention.portal import HumanInterventionPortal
from agentic.journal import names
from agentic.journal.request import Request
from agentic.journal.result import RunResult
from agentic.journal.state import no_such_run
from agentic.journal.writer import Journal
from agentic.plans.flow import Flow
from agentic.plans.plan import Plan
from agentic.stores import MemoryStore, StoreLike, StoreProtocol
from agentic.stores.borrowing import borrowed, locate
from agentic.tasks.calls import Wanted
from agentic.tasks.guards import Guards, under
from agentic.tasks.task import Task
from agentic.text import printable


def hand_over(run: Run, needs: Needs[RunResult], done: Done) -> None:
    """To the driver that the process's runs on that store share."""
    store = run.settings.store
    driven = Driven(needs, run.control.mailbox, done)
    drive_shared(store if isinstance(store, str) else id(store), driven, run.stop_if_loop_closed)


def _log_request(request: Request) -> None:
    line = (
        f"Run {request.run_id} waits for request {request.id} ({request.kind}): {request.question}"
    )
    logging.getLogger("agentic").warning("%s", printable(line))


class Engine:
    prepare = Run

    @staticmethod
    def execute(run: Run) -> RunResult:
        with interrupts.deferred(run.control.stop):
            return drive_here(run.execute(), run.control.mailbox)

    @staticmethod
    def run(plan: Plan, inputs: Any, options: Mapping[str, Any]) -> RunResult:
        settings = RunSettings.of(options)
        return Engine.execute(Run(plan.blueprint(), inputs, settings))

    @staticmethod
    def fork(
        plan: Plan, source: str, redo: Collection[str], options: Mapping[str, Any]
    ) -> RunResult:
        settings, fork = RunSettings.of(options), ForkOf(names.check_run_id(source), redo)
        return Engine.execute(Run(plan.blueprint(), None, settings, fork=fork))

    @staticmethod
    async def arun(plan: Plan, inputs: Any, options: Mapping[str, Any]) -> RunResult:
        """The driver has a thread of its own, so that no commit stalls the loop."""
        import asyncio

        settings, loop = RunSettings.of(options), asyncio.get_running_loop()
        settings.loop = callers_loop()
        run = Run(plan.blueprint(), inputs, settings)
        ended: asyncio.Future[tuple[RunResult, BaseException | None]] = loop.create_future()

        def done(result: RunResult, error: BaseException | None) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                settings.loop.call_soon(partial(ended.set_result, (result, error)))

        cancellation = None
        with interrupts.deferred(run.control.stop):
            hand_over(run, run.execute(), done)
            while not ended.done():
                try:
                    await asyncio.shield(ended)
                except asyncio.CancelledError as cancelled:
                    cancellation = cancelled
                    run.control.stop_soon()
        if cancellation is not None:
            raise cancellation
        # Lets the cancellation that Ctrl-C has just asked for arrive here.
        await asyncio.sleep(0)
        result, error = ended.result()
        if error is not None:
            raise error
        return result

    @staticmethod
    def call(flow: Flow[..., Any], wanted: Wanted) -> Any:
        """A flow that is called outside any run. An async one gives something to await."""

        def output(result: RunResult) -> Any:
            if result.status == "rejected":
                raise rejection(result._state.root.decided or {}, None)
            if result.status != "completed":
                raise RunFailed(f"run {result.run_id!r} is {result.status}", result)
            with opening_from(RunFiles.after_run(store, result.run_id)):
                return wanted.load_output(result._state.root.output)

        async def awaited() -> Any:
            return output(await Engine.arun(flow, wanted.parameters, options))

        store = locate(None)
        options = {"wait": True, "observers": [HumanInterventionPortal(notify=_log_request)]}
        return awaited() if flow.is_async else output(Engine.run(flow, wanted.parameters, options))

    @staticmethod
    def perform(task: Task, agent: Callable[..., Any] | None, options: dict[str, Any]) -> None:
        if (orchestrator := task._by_hand().orchestrator) is None:
            orchestrator = PlanOrchestrator(task.id)
            orchestrator.add_task(task)
        orchestrator._execute({task.id: agent}, {"check": False, **options})

    @staticmethod
    def submit(plan: Plan, inputs: Any, options: Mapping[str, Any]) -> str:
        return Submission(plan, inputs, options).store()

    @staticmethod
    async def asubmit(plan: Plan, inputs: Any, options: Mapping[str, Any]) -> str:
        return await Submission(plan, inputs, options).astore()

    @staticmethod
    def preview(
        plan: Plan, run_id: str | None, store: StoreLike, inputs: Any, must_fit: bool = False
    ) -> dict[str, str]:
        """With `must_fit`, a conflict raises `PlanChanged`."""
        opening, may_be_new = Opening(plan.blueprint(), inputs, None), inputs is not None
        with ExitStack() as stack:
            opened: StoreProtocol = MemoryStore()
            if run_id is not None:
                with suppress(*[StoreError] * may_be_new):
                    opened = stack.enter_context(borrowed(store, create=False))
            journal = Journal(opened, names.check_run_id(run_id or "preview"))
            journal.load()
            if journal.state.plan is not None:
                opening.require_same(journal.state)
            elif run_id is None or may_be_new:
                opening.create(journal)
            else:
                raise no_such_run(run_id)
            with under(Guards()), opening_from(journal.files):
                mailbox = Mailbox()
                previewer = Previewer(
                    wire(plan.blueprint(), journal, RunSettings(store=opened), mailbox)
                )
                labels = drive_here(previewer.labels(to_the_end=not must_fit), mailbox)
            if must_fit:
                previewer.require_fit()
            return labels

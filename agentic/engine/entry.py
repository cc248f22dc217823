"""The engine as `Plan` and `Task` call it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from contextvars import copy_context
from typing import Any

from agentic.engine import interrupts
from agentic.engine.live import LiveRun
from agentic.engine.opening import Opening, new_run_id
from agentic.engine.orchestrator import PlanOrchestrator
from agentic.engine.preview import Previewer
from agentic.engine.run import RunSession, borrowed
from agentic.engine.settings import RunSettings
from agentic.errors import StoreError
from agentic.executors.loop import EventLoop
from agentic.journal import names
from agentic.journal.result import RunResult
from agentic.journal.state import RunState, no_such_run
from agentic.journal.writer import Journal
from agentic.plans.plan import Plan
from agentic.stores import MemoryStore, StoreLike, StoreProtocol
from agentic.stores.fleet import repeated_if_lost
from agentic.tasks.guards import Guards, under
from agentic.tasks.task import Task


def session_for(plan: Plan, inputs: Any, options: Mapping[str, Any], **more: Any) -> RunSession:
    settings = RunSettings.of(options)
    return RunSession(plan.blueprint(), inputs, settings, PlanOrchestrator.steer, **more)


def _execute(session: RunSession) -> RunResult:
    with interrupts.deferred(session.control.stop):
        return session.execute()


class Engine:
    @staticmethod
    def run(plan: Plan, inputs: Any, options: Mapping[str, Any]) -> RunResult:
        return _execute(session_for(plan, inputs, options))

    @staticmethod
    def fork(
        plan: Plan, source: str, redo: Collection[str], options: Mapping[str, Any]
    ) -> RunResult:
        return _execute(session_for(plan, None, options, fork=(names.check_run_id(source), redo)))

    @staticmethod
    async def arun(plan: Plan, inputs: Any, options: Mapping[str, Any]) -> RunResult:
        """The same driver on a thread of its own, so that no commit stalls the loop."""
        import asyncio

        session = session_for(plan, inputs, options, loop=EventLoop(asyncio.get_running_loop()))
        done: Future[RunResult] = Future()

        def drive() -> None:
            try:
                done.set_result(session.execute())
            except BaseException as error:
                done.set_exception(error)

        finished, cancellation = asyncio.wrap_future(done), None
        with interrupts.deferred(session.control.stop):
            threading.Thread(target=copy_context().run, args=(drive,), daemon=True).start()
            while not finished.done():
                try:
                    await asyncio.wait([finished])
                except asyncio.CancelledError as cancelled:
                    cancellation = cancelled
                    session.control.stop_soon()
        if cancellation is not None:
            finished.exception()
            raise cancellation
        # Lets the cancellation that Ctrl-C has just asked for arrive here.
        await asyncio.sleep(0)
        return finished.result()

    @staticmethod
    def perform(task: Task, agent: Callable[..., Any] | None, options: dict[str, Any]) -> None:
        if (orchestrator := task._by_hand().orchestrator) is None:
            orchestrator = PlanOrchestrator(task.id)
            orchestrator.add_task(task)
        orchestrator._execute({task.id: agent}, {"check": False, **options})

    @staticmethod
    @repeated_if_lost
    def submit(plan: Plan, inputs: Any, run_id: str | None, store: StoreLike, context: Any) -> str:
        opening = Opening(plan.blueprint(), inputs, context)
        if inputs is not None or run_id is None:
            opening.valid_inputs()
        run_id = new_run_id(plan.name) if run_id is None else names.check_run_id(run_id)
        with borrowed(store) as opened, opened.transaction(run_id):
            if (first := opened.latest(run_id, names.RUN_INPUTS)) is not None:
                state = RunState(run_id)
                state.absorb(first)
                opening.require_same(state)
            else:
                journal = Journal(opened, run_id)
                opening.create(journal)
                opening.update_context(journal)
                journal.commit()
        return run_id

    @staticmethod
    def preview(plan: Plan, run_id: str | None, store: StoreLike, inputs: Any) -> dict[str, str]:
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
            run = LiveRun(plan.blueprint(), journal, 1)
            PlanOrchestrator.steer(run)
            with under(Guards()):
                return Previewer(run).labels()

"""`RunWorker`: takes up the runs that can go on, beside any number of other workers."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future
from contextlib import AbstractAsyncContextManager, ExitStack, closing, contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any, Self

from agentic.arguments import is_count
from agentic.engine import interrupts
from agentic.engine.run import Run
from agentic.engine.settings import RunSettings
from agentic.errors import AgenticError, InputError, PlanError
from agentic.executors.loop import EventLoop, shared_loop
from agentic.operations.driving import Driving, Mail
from agentic.operations.due_runs import DueRuns
from agentic.operations.presence import Presence
from agentic.operations.reminders import Reminders
from agentic.operations.resources import Resources, entered
from agentic.operations.schedules.firing import Firing
from agentic.operations.worker_log import cause_of, log
from agentic.operations.worker_log import logger as logger
from agentic.plans.plan import Plan
from agentic.stores import StoreLike, StoreProtocol
from agentic.stores.borrowing import borrowed
from agentic.stores.fleet import watching

DEFAULT_RUNS = 256


class RunWorker:
    """Drives the due runs of these plans, up to `runs` at once.

    The other options are those of `Plan.run`, but `resources` may also be an async context manager
    that gives them. In a `with` block, it works on its own thread.
    """

    def __init__(
        self,
        plans: Plan | Iterable[Plan],
        store: StoreLike = None,
        *,
        runs: int = DEFAULT_RUNS,
        observers: Iterable[Any] = (),
        resources: Resources = None,
        executor: Executor | None = None,
        concurrency: int = 16,
    ) -> None:
        if not is_count(runs):
            raise InputError(f"runs must be 1 or more, not {runs!r}")
        if not isinstance(resources, Mapping | AbstractAsyncContextManager | None):
            raise InputError(
                "resources must be a dict, or an async context manager that gives one, "
                f"not a {type(resources).__name__}"
            )
        self._plans = _by_name(plans)
        self._store = store
        self._slots = runs
        self._resources = resources
        self._options: dict[str, Any] = {
            "observers": list(observers) if isinstance(observers, Iterable) else observers,
            "executor": executor,
            "concurrency": concurrency,
            "check": False,
        }
        for plan in self._plans.values():
            # A bad plan or option is refused now, not at each run.
            Run(plan.blueprint(), None, RunSettings.of(self._options))
        self._stops = 0
        self._is_listed = True
        self._firing = Firing(self._plans, self._goes_on)
        self._mail = Mail()
        self._at_work = threading.Lock()
        self._background = ExitStack()

    def run(self) -> None:
        """Work until `stop`, Ctrl-C or SIGTERM."""
        with interrupts.deferred(self.stop), self._opened(shared_loop()) as store:
            self._work(store, until_idle=False)

    def run_until_idle(self) -> dict[str, BaseException]:
        """Work until no run can go on now. Gives the error of each run that had to be left."""
        with interrupts.deferred(self.stop), self._opened(shared_loop(), True) as store:
            return self._work(store, until_idle=True)

    async def arun(self) -> None:
        """`run`, with async tasks and `resources` on the caller's loop. A cancel stops it."""
        import asyncio

        def work() -> None:
            try:
                with self._opened(loop) as store:
                    self._work(store, until_idle=False)
                done.set_result(None)
            except BaseException as error:
                done.set_exception(error)

        loop, done = EventLoop(asyncio.get_running_loop()), Future[None]()
        ended, cancellation = asyncio.wrap_future(done), None
        with interrupts.deferred(self.stop):
            _start_thread(work)
            while not ended.done():
                try:
                    await asyncio.wait([ended])
                except asyncio.CancelledError as cancelled:
                    cancellation = cancelled
                    self.stop()
        ended.result()
        if cancellation is not None:
            raise cancellation

    def stop(self) -> None:
        """Take no more runs, ever, and wait up to 10 s for tasks. A second call ends the wait."""
        self._stops += 1
        self._mail.put(None)

    def __enter__(self) -> Self:
        store = self._background.enter_context(self._opened(shared_loop()))
        self._background.callback(self._finish, _start_thread(self._work, store, False))
        return self

    def __exit__(self, *exception: object) -> None:
        with interrupts.deferred(self.stop):
            self._background.close()

    def _finish(self, thread: threading.Thread) -> None:
        if not self._stops:
            self.stop()
        thread.join()

    @contextmanager
    def _opened(self, loop: EventLoop, until_idle: bool = False) -> Iterator[StoreProtocol]:
        if not self._at_work.acquire(blocking=False):
            raise AgenticError("this worker is already at work; make another, or raise runs=")
        try:
            with (
                borrowed(location := RunSettings(store=self._store).store) as store,
                watching(store, None, partial(self._mail.put, None)),
                entered(self._resources, loop) as resources,
            ):
                self._loop = loop
                self._options |= {"store": location, "resources": resources}
                self._presence = Presence(store, self._plans)
                due = DueRuns(store, list(self._plans), not until_idle, self._presence.id)
                self._driving = Driving(
                    store, self._plans, self._options, self._slots, loop, self._mail, due
                )
                with closing(self._presence):
                    self._beat()
                    self._firing.open(store, loop)
                    yield store
        finally:
            self._at_work.release()

    def _work(self, store: StoreProtocol, until_idle: bool) -> dict[str, BaseException]:
        driving, last_cause = self._driving, None
        reminders = Reminders(self._plans, self._options["observers"], self._loop)
        log(logging.INFO, "started", None, f"Working on {', '.join(self._plans)}")
        try:
            while not self._is_stopped():
                try:
                    self._firing.fire_due(raises=until_idle)
                    driving.fill_slots(self._is_stopped)
                    reminders.send_due(store)
                    last_cause = None
                except Exception as error:
                    if until_idle:
                        raise
                    if last_cause != (last_cause := cause_of(error)):
                        log(logging.ERROR, "error", None, f"Cannot look for runs: {last_cause}")
                if until_idle and not driving.runs:
                    break
                self._read_mail()
        finally:
            driving.release_unstarted()
            self._wind_down()
            driving.drop_resting()
            if self._loop.is_closed:
                self._loop.give_up()
            self._presence.close()
        return driving.errors

    def _is_stopped(self) -> bool:
        return bool(self._stops) or self._loop.is_closed

    def _beat(self) -> None:
        try:
            self._is_listed |= self._presence.beat(self._driving.runs)
        except Exception as error:
            if self._is_listed:
                log(logging.WARNING, "error", None, f"Cannot list this worker: {cause_of(error)}")
            self._is_listed = False

    def _goes_on(self) -> bool:
        """Between two due times, so that a long catch-up does not look like a dead worker."""
        self._beat()
        return not self._is_stopped()

    def _read_mail(self) -> None:
        self._beat()
        self._driving.read_mail()

    def _wind_down(self) -> None:
        passed_on = 0
        while self._driving.runs:
            if passed_on < max(self._stops, 1):
                for run in self._driving.runs.values():
                    run.control.stop()
                if (passed_on := passed_on + 1) == 1:
                    log(logging.INFO, "stopping", None, "Stopping once the running tasks end")
            self._read_mail()


def _by_name(plans: Plan | Iterable[Plan]) -> dict[str, Plan]:
    found: dict[str, Plan] = {}
    for plan in plans if isinstance(plans, Iterable) else [plans]:
        if not isinstance(plan, Plan):
            raise PlanError(f"a worker takes a list of Plans, not of {type(plan).__name__}")
        if found.setdefault(plan.name, plan) is not plan:
            raise PlanError(
                f"two plans are named {plan.name!r}, and a run knows its plan by name alone; "
                "rename one, or leave it out"
            )
    if not found:
        raise PlanError("a worker needs at least one plan, as in RunWorker([plan])")
    return found


def _start_thread(*call: Any) -> threading.Thread:
    thread = threading.Thread(target=copy_context().run, args=call, daemon=True)
    thread.start()
    return thread

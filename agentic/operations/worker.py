"""`RunWorker`: takes up the runs that can go on, beside any number of other workers."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import AbstractAsyncContextManager, ExitStack, closing, contextmanager, suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Self

from agentic.arguments import is_count
from agentic.engine import interrupts
from agentic.engine.entry import hand_over
from agentic.engine.run import Run
from agentic.engine.settings import RunSettings
from agentic.errors import AgenticError, InputError, PlanError, StoreError
from agentic.executors.loop import EventLoop, shared_loop
from agentic.journal.result import RunResult
from agentic.operations import resting
from agentic.operations.due_runs import DueRuns
from agentic.operations.news import News
from agentic.operations.presence import Presence
from agentic.operations.reminders import Reminders
from agentic.operations.schedules.firing import Firing
from agentic.operations.suspects import Suspects
from agentic.operations.worker_log import cause_of, log
from agentic.operations.worker_log import logger as logger
from agentic.plans.plan import Plan
from agentic.stores import Claim, RunRow, StoreLike, StoreProtocol
from agentic.stores.borrowing import borrowed
from agentic.stores.fleet import watching

DEFAULT_RUNS = 256
_POLL_SECONDS = 0.1
# A run with a longer wait ahead rests in the store, and holds no slot.
_PATIENCE_SECONDS = 1.0

Resources = Mapping[str, Any] | AbstractAsyncContextManager[Mapping[str, Any]] | None
_Ended = tuple[str, RunResult | None, BaseException | None]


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
        self._driving: dict[str, Run] = {}
        # Claimed, and waiting for the worker to have no other run.
        self._to_try_alone: deque[tuple[RunRow, Claim]] = deque()
        self._alone: str | None = None
        # Each run as it is left, or None to wake. Safe in a signal handler.
        self._mail: SimpleQueue[_Ended | None] = SimpleQueue()
        self._at_work = threading.Lock()
        self._background = ExitStack()

    def run(self) -> None:
        """Work until `stop`, Ctrl-C or SIGTERM."""
        with interrupts.deferred(self.stop), self._opened(shared_loop()) as store:
            self._work(store, until_idle=False)

    def run_until_idle(self) -> dict[str, BaseException]:
        """Work until no run can go on now. Gives the error of each run that had to be left."""
        with interrupts.deferred(self.stop), self._opened(shared_loop()) as store:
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
    def _opened(self, loop: EventLoop) -> Iterator[StoreProtocol]:
        if not self._at_work.acquire(blocking=False):
            raise AgenticError("this worker is already at work; make another, or raise runs=")
        try:
            with (
                borrowed(location := RunSettings(store=self._store).store) as store,
                watching(store, None, partial(self._mail.put, None)),
                _entered(self._resources, loop) as resources,
            ):
                self._loop = loop
                self._options |= {"store": location, "resources": resources}
                self._presence = Presence(store, self._plans)
                with closing(self._presence):
                    self._beat()
                    self._firing.open(store, loop)
                    yield store
        finally:
            self._at_work.release()

    def _work(self, store: StoreProtocol, until_idle: bool) -> dict[str, BaseException]:
        self._due = DueRuns(store, list(self._plans), not until_idle, self._presence.id)
        self._suspects, last_cause = Suspects(store), None
        self._resting, self._news = resting.RestingRuns(self._slots), News(store)
        reminders = Reminders(self._plans, self._options["observers"], self._loop)
        log(logging.INFO, "started", None, f"Working on {', '.join(self._plans)}")
        try:
            while not (self._stops or self._loop.is_closed):
                try:
                    self._firing.fire_due(raises=until_idle)
                    self._fill_slots(store)
                    reminders.send_due(store)
                    self._resting.drop_old()
                    last_cause = None
                except Exception as error:
                    if until_idle:
                        raise
                    if last_cause != (last_cause := cause_of(error)):
                        log(logging.ERROR, "error", None, f"Cannot look for runs: {last_cause}")
                if until_idle and not self._driving:
                    break
                self._read_mail()
        finally:
            store.release_many([claim for _, claim in self._to_try_alone])
            self._to_try_alone.clear()
            self._wind_down()
            self._resting.drop_all()
            if self._loop.is_closed:
                self._loop.give_up()
            self._presence.close()
        errors = {run_id: setback.error for run_id, setback in self._due.setbacks.items()}
        return errors | self._suspects.set_aside

    def _fill_slots(self, store: StoreProtocol) -> None:
        while not self._stops and self._alone not in self._driving:
            if self._to_try_alone:
                if self._driving:
                    return
                self._alone = self._to_try_alone[0][0].run_id
                self._start(store, [self._to_try_alone.popleft()])
                continue
            self._alone, free = None, self._slots - len(self._driving)
            if not free or not (taken := self._due.take(free, self._driving)):
                return
            usual = [(row, claim) for row, claim in taken if self._is_usual(row, claim)]
            if self._to_try_alone:
                store.release_many([claim for _, claim in usual])
            else:
                self._start(store, usual)

    def _is_usual(self, row: RunRow, claim: Claim) -> bool:
        try:
            if not self._suspects.is_suspect(row, claim):
                return True
            self._to_try_alone.append((row, claim))
        except Exception as error:
            self._give_back(row, claim, error)
        return False

    def _give_back(self, row: RunRow, claim: Claim, error: Exception) -> None:
        claim.release()
        self._due.set_back(row.run_id, error)

    def _start(self, store: StoreProtocol, taken: list[tuple[RunRow, Claim]]) -> None:
        try:
            self._suspects.note_taken({row.run_id: claim for row, claim in taken})
        except Exception as error:
            for row, claim in taken:
                self._give_back(row, claim, error)
            return
        for row, claim in taken:
            try:
                run = self._driving[row.run_id] = self._run_for(row, claim)
            except Exception as error:
                self._give_back(row, claim, error)
                continue
            log(logging.DEBUG, "taken", run.run_id, "Taken up")
            hand_over(run, run.execute_claimed(store, claim), partial(self._left, run.run_id))

    def _run_for(self, row: RunRow, claim: Claim) -> Run:
        blueprint = self._plans[row.plan].blueprint()
        if (kept := self._resting.take(row, claim, blueprint)) is not None:
            return kept
        settings = RunSettings(run_id=row.run_id, **self._options)
        settings.loop, settings.patience = self._loop, _PATIENCE_SECONDS
        settings.quota_line, settings.kept_from = self._due.line_for, resting.LEAST_SIZE
        return Run(blueprint, None, settings)

    def _left(self, run_id: str, result: RunResult | None, error: BaseException | None) -> None:
        self._mail.put((run_id, result, error))

    def _beat(self) -> None:
        try:
            self._is_listed |= self._presence.beat(self._driving)
        except Exception as error:
            if self._is_listed:
                log(logging.WARNING, "error", None, f"Cannot list this worker: {cause_of(error)}")
            self._is_listed = False

    def _goes_on(self) -> bool:
        """Between two due times, so that a long catch-up does not look like a dead worker."""
        self._beat()
        return not self._stops

    def _read_mail(self) -> None:
        self._beat()
        for run_id, result, error in filter(None, self._wait_for_mail()):
            run = self._driving.pop(run_id)
            with suppress(StoreError):
                self._suspects.note_left(run_id, result.status if result else None)
            if error is not None:
                resting.drop(run)
                self._due.set_back(run_id, error)
            elif result is not None:
                self._resting.keep(run)
                if result.status == "waiting":
                    self._news.expect()
                self._due.setbacks.pop(run_id, None)
                log(logging.DEBUG, "left", run_id, f"Left {result.status}")

    def _wait_for_mail(self) -> list[_Ended | None]:
        """Empty once it is time to look for due runs."""
        until, driven = time.monotonic() + _POLL_SECONDS, self._driving.values()
        while (left := until - time.monotonic()) > 0:
            with suppress(Empty):
                first = self._mail.get(timeout=min(left, self._news.seconds_to_look(driven)))
                return [first, *(self._mail.get() for _ in range(self._mail.qsize()))]
            if self._news.has_come(driven):
                break
        return []

    def _wind_down(self) -> None:
        passed_on = 0
        while self._driving:
            if passed_on < max(self._stops, 1):
                for run in self._driving.values():
                    run.control.stop()
                if (passed_on := passed_on + 1) == 1:
                    log(logging.INFO, "stopping", None, "Stopping once the running tasks end")
            self._read_mail()


@contextmanager
def _entered(resources: Resources, loop: EventLoop) -> Iterator[Mapping[str, Any] | None]:
    """One asyncio task enters and leaves the manager, as cancel scopes require."""
    if not isinstance(resources, AbstractAsyncContextManager):
        yield resources
        return
    import asyncio

    async def keep_open() -> None:
        async with resources as given:
            opened.set_result(given)
            await asyncio.wrap_future(over)

    opened, over = Future[Any](), Future[None]()
    keeping = loop.submit(keep_open())
    wait([opened, keeping], return_when=FIRST_COMPLETED)
    try:
        if opened.done() and not isinstance(opened.result(), Mapping):
            kind = type(opened.result()).__name__
            raise InputError(f"the resources' context manager must give a dict, not a {kind}")
        yield opened.result() if opened.done() else keeping.result()
    finally:
        if not over.cancelled():
            over.set_result(None)
        keeping.result()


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

"""`RunWorker`: takes up the runs that can go on, beside any number of other workers."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Self

from agentic.blackboard import Kernel
from agentic.engine import interrupts
from agentic.engine.entry import session_for
from agentic.engine.run import RunSession, borrowed
from agentic.engine.turns import Control
from agentic.errors import AgenticError, InputError, PlanError
from agentic.journal.writer import fingerprint
from agentic.plans.plan import Plan
from agentic.stores import Claim, RunRow, StoreLike, StoreProtocol
from agentic.stores.fleet import FleetStore, serves_fleet, watching
from agentic.tasks.options import is_count
from agentic.tasks.status import FINISHED_RUNS
from agentic.text import printable

logger = logging.getLogger("agentic.worker")

_POLL_SECONDS = 0.1
# How often to ask whether another driver still lives.
_PROBE_SECONDS = 0.4
# A run with a longer wait ahead rests in the store, and holds no slot.
_PATIENCE_SECONDS = 1.0
_FIRST_BACK_OFF_SECONDS, _LONGEST_BACK_OFF_SECONDS = 1.0, 60.0
_BATCH = 32


class RunWorker:
    """Drives the due runs of these plans, up to `runs` at once.

    The other options are those of `Plan.run`. In a `with` block, it works on its own thread.
    """

    def __init__(
        self,
        plans: Plan | Iterable[Plan],
        store: StoreLike = None,
        *,
        runs: int = 8,
        observers: Iterable[Any] = (),
        resources: Mapping[str, Any] | None = None,
        executor: Executor | None = None,
        concurrency: int = 16,
    ) -> None:
        if not is_count(runs):
            raise InputError(f"runs must be 1 or more, not {runs!r}")
        if not isinstance(resources, Mapping | None):
            raise InputError(f"resources must be a dict, not a {type(resources).__name__}")
        self._plans = _by_name(plans)
        self._store = store
        self._slots = runs
        self._options = {
            "observers": list(observers) if isinstance(observers, Iterable) else observers,
            "resources": resources,
            "executor": executor,
            "concurrency": concurrency,
            "check": False,
        }
        for plan in self._plans.values():
            # A bad plan or option is refused now, not at each run.
            plan.check()
            session_for(plan, None, self._options)
        self._stops = 0
        self._driving: dict[str, Control] = {}
        # Each driver's run and error as it ends, or None to wake. Safe in a signal handler.
        self._mail: SimpleQueue[tuple[str, BaseException | None] | None] = SimpleQueue()
        self._at_work = threading.Lock()
        self._background = ExitStack()

    def run(self) -> None:
        """Work until `stop`, Ctrl-C or SIGTERM."""
        with interrupts.deferred(self.stop), self._opened() as store:
            self._work(store, until_idle=False)

    def run_until_idle(self) -> dict[str, BaseException]:
        """Work until no run can go on now. Gives the error of each run that had to be left."""
        with interrupts.deferred(self.stop), self._opened() as store:
            return self._work(store, until_idle=True)

    def stop(self) -> None:
        """Take no more runs, ever, and wait up to 10 s for tasks. A second call ends the wait."""
        self._stops += 1
        self._mail.put(None)

    def __enter__(self) -> Self:
        store = self._background.enter_context(self._opened())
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
    def _opened(self) -> Iterator[StoreProtocol]:
        if not self._at_work.acquire(blocking=False):
            raise AgenticError("this worker is already at work; make another, or raise runs=")
        try:
            wake = partial(self._mail.put, None)
            with borrowed(self._store) as store, watching(store, None, wake):
                yield store
        finally:
            self._at_work.release()

    def _work(self, store: StoreProtocol, until_idle: bool) -> dict[str, BaseException]:
        due, last_cause = _DueRuns(store, list(self._plans), retries=not until_idle), None
        _log(logging.INFO, "started", None, f"Working on {', '.join(self._plans)}")
        try:
            while not self._stops:
                try:
                    self._fill_slots(store, due)
                    last_cause = None
                except Exception as error:
                    if until_idle:
                        raise
                    if last_cause != (last_cause := _cause(error)):
                        _log(logging.ERROR, "error", None, f"Cannot look for runs: {last_cause}")
                if until_idle and not self._driving:
                    break
                self._read_mail(due)
        finally:
            self._wind_down(due)
        return {run_id: setback.error for run_id, setback in due.setbacks.items()}

    def _fill_slots(self, store: StoreProtocol, due: _DueRuns) -> None:
        if serves_fleet(store):
            self._fill_slots_at_once(store, due)
            return
        rows = due.candidates(self._driving)
        while len(self._driving) < self._slots and not self._stops and (row := next(rows, None)):
            try:
                if (claim := due.claim(row)) is not None:
                    self._start(store, row, claim)
            except Exception as error:
                due.set_back(row.run_id, error)

    def _fill_slots_at_once(self, store: FleetStore, due: _DueRuns) -> None:
        while (free := self._slots - len(self._driving)) and not self._stops:
            but = [*self._driving, *due.put_off()]
            if not (taken := store.claim_due(list(self._plans), due.holds(), free, but)):
                return
            for row, claim in taken:
                try:
                    self._start(store, row, claim)
                except Exception as error:
                    due.set_back(row.run_id, error)

    def _start(self, store: StoreProtocol, row: RunRow, claim: Claim) -> None:
        try:
            options = {**self._options, "run_id": row.run_id}
            session = session_for(self._plans[row.plan], None, options)
            session.control.only_resumes, session.control.patience = True, _PATIENCE_SECONDS
            _start_thread(self._drive, session, store, claim)
        except BaseException:
            claim.release()
            raise
        self._driving[row.run_id] = session.control

    def _drive(self, session: RunSession, store: StoreProtocol, claim: Claim) -> None:
        run_id, failure = session.run_id, None
        try:
            _log(logging.DEBUG, "taken", run_id, "Taken up")
            status = session.execute_claimed(store, claim).status
            _log(logging.DEBUG, "left", run_id, f"Left {status}")
        except BaseException as error:  # such as a task's own KeyboardInterrupt
            failure = error
        self._mail.put((run_id, failure))

    def _read_mail(self, due: _DueRuns) -> None:
        with suppress(Empty):
            letters = [self._mail.get(timeout=_POLL_SECONDS)]
            letters += [self._mail.get() for _ in range(self._mail.qsize())]
            for run_id, error in filter(None, letters):
                del self._driving[run_id]
                if error is None:
                    due.setbacks.pop(run_id, None)
                else:
                    due.set_back(run_id, error)

    def _wind_down(self, due: _DueRuns) -> None:
        passed_on = 0
        while self._driving:
            if passed_on < max(self._stops, 1):
                for control in self._driving.values():
                    control.stop()
                if (passed_on := passed_on + 1) == 1:
                    _log(logging.INFO, "stopping", None, "Stopping once the running tasks end")
            self._read_mail(due)


class _Setback(NamedTuple):
    error: BaseException
    seconds: float
    retry_at: float


class _DueRuns:
    """The store's due runs, less those that another driver has or that went wrong here."""

    def __init__(self, store: StoreProtocol, plans: list[str], retries: bool) -> None:
        self.setbacks: dict[str, _Setback] = {}
        self._store = store
        self._kernel = Kernel(store=store)
        self._plans = plans
        self._retries = retries
        self._listed: deque[RunRow] = deque()
        self._probe_at: dict[RunRow, float] = {}
        self._has_moved = False

    def candidates(self, driving: Mapping[str, object]) -> Iterator[RunRow]:
        """Longest due first. It ends only after a whole, fresh list."""
        limit, is_whole = 0, False
        while True:
            while self._listed:
                if (row := self._listed.popleft()).run_id not in driving and self._is_ready(row):
                    yield row
            if is_whole and not self._has_moved:
                return
            # Room for all that will be passed over, so that they crowd out nothing.
            passed_over = len(driving) + len(self._probe_at) + len(self.setbacks)
            limit = 2 * max(passed_over, 0 if is_whole else limit) + _BATCH
            is_whole = self._list(limit)

    def holds(self) -> str:
        return fingerprint(self._kernel.constraints_in_force())

    def put_off(self) -> list[str]:
        """The runs not to try again yet. Those that have long not been due are forgotten."""
        now, setbacks = time.monotonic(), self.setbacks.items()
        self.setbacks = {i: s for i, s in setbacks if now < s.retry_at + _LONGEST_BACK_OFF_SECONDS}
        return [run_id for run_id, setback in setbacks if setback.retry_at > now]

    def _list(self, limit: int) -> bool:
        rows = self._store.due_runs(self._plans, self.holds(), limit)
        self._listed, self._has_moved = deque(rows), False
        self._probe_at = {row: self._probe_at[row] for row in rows if row in self._probe_at}
        if is_whole := len(rows) < limit:
            ids = (row.run_id for row in rows)
            self.setbacks = {id: self.setbacks[id] for id in ids if id in self.setbacks}
        return is_whole

    def _is_ready(self, row: RunRow) -> bool:
        setback, now = self.setbacks.get(row.run_id), time.monotonic()
        is_put_off = self._probe_at.get(row, now) > now or (setback and setback.retry_at > now)
        return not is_put_off and row.status not in FINISHED_RUNS

    def claim(self, row: RunRow) -> Claim | None:
        """None unless the run is free, and still as it was listed."""
        if self._is_stale(row):
            return None
        if (claim := self._store.claim(row.run_id)) is None:
            self._probe_at[row] = time.monotonic() + _PROBE_SECONDS
            return None
        with ExitStack() as unless_kept:
            unless_kept.callback(claim.release)
            # Only this look counts: the run may just have failed, and driving would revive it.
            if self._is_stale(row):
                return None
            unless_kept.pop_all()
        return claim

    def _is_stale(self, row: RunRow) -> bool:
        is_stale = self._store.get_run(row.run_id) != row
        self._has_moved |= is_stale
        return is_stale

    def set_back(self, run_id: str, error: BaseException) -> None:
        last = self.setbacks.get(run_id)
        if last is None or _cause(last.error) != _cause(error):
            news = f"Cannot go on in this worker: {_cause(error)}"
            _log(logging.ERROR, "error", run_id, news, error)
        seconds = _FIRST_BACK_OFF_SECONDS
        if last is not None:
            seconds = min(2 * last.seconds, _LONGEST_BACK_OFF_SECONDS)
        retry_at = time.monotonic() + seconds if self._retries else math.inf
        # The traceback would keep the whole run in memory.
        self.setbacks[run_id] = _Setback(error.with_traceback(None), seconds, retry_at)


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


def _cause(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def _log(
    level: int, event_type: str, run_id: str | None, news: str, error: BaseException | None = None
) -> None:
    line = printable(news if run_id is None else f"[{run_id}] {news}")
    unexpected = None if isinstance(error, AgenticError) else error
    logger.log(level, line, exc_info=unexpected, extra={"event_type": event_type, "run_id": run_id})

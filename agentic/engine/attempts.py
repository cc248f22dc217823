"""Attempts in flight: launching them, timing them out, and recording how they end."""

from __future__ import annotations

import contextvars
import logging
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from agentic import strict_json
from agentic.engine.driver import Relay
from agentic.engine.failures import attempt_failed, cut_off
from agentic.engine.link import LocalLink
from agentic.engine.live import LiveRun
from agentic.engine.node import Node
from agentic.engine.observers import Audience
from agentic.engine.rules.approval import asked_after_race
from agentic.engine.rules.once import Watch
from agentic.engine.settings import RunSettings
from agentic.engine.start import Candidate
from agentic.engine.verification import VerificationHub, bind_checks, judge
from agentic.errors import OutputError, StoreError, VerificationError
from agentic.executors.call import Call, Fault, Outcome
from agentic.executors.loop import EventLoop
from agentic.executors.remote import NotStarted
from agentic.intervention import liveness
from agentic.journal.entries import Entry
from agentic.stores.base import unknown_record
from agentic.tasks.context import Context
from agentic.tasks.definition import AnyDefinition
from agentic.tasks.guards import Guards
from agentic.tasks.state import Change, TaskState
from agentic.tasks.verification import VerificationResult

# How often to look whether another executor has begun a task that has a timeout.
_QUEUED_SECONDS = 0.01
_CANCEL_SECONDS = 0.2

# A `once` task that may have had its effect never shows as cancelled.
_AFTER_CANCEL: dict[Fault | None, str] = {Fault.UNKNOWN: "waiting", Fault.OUTPUT: "failed"}

logger = logging.getLogger("agentic")


@dataclass(slots=True, eq=False)
class Attempt:
    node: Node
    definition: AnyDefinition
    timeout: float | None
    # Only when it runs on the event loop or on another executor.
    future: Future[Any] | None = None
    link: LocalLink | None = None
    # Only for a `once` or tagged task.
    watch: Watch | None = None
    context: Context | None = None
    # Its timeout runs from when it really starts.
    deadline: float | None = None
    is_abandoned: bool = False
    may_be_queued: bool = False
    output: Any = None
    cited: tuple[str, ...] = ()
    # What it cost, once it has returned or raised.
    spent: Change | None = None

    def start_clock(self) -> None:
        if self.timeout is not None:
            self.deadline = time.monotonic() + self.timeout

    def abandon(self) -> None:
        self.is_abandoned = True
        if self.link is not None:
            self.link.cancelled = True
        if self.future is not None:
            getattr(self.future, "abandon", self.future.cancel)()
        if self.watch is not None:
            self.watch.leave()


class Attempts:
    def __init__(
        self, run: LiveRun, settings: RunSettings, audience: Audience, loop: EventLoop, relay: Relay
    ) -> None:
        self.running: dict[str, Attempt] = {}
        # Those whose checks began since the last turn, and have no verdict yet.
        self.checking: set[Attempt] = set()
        # A KeyboardInterrupt, or the like, that a task raised.
        self.interrupt: BaseException | None = None
        self._run = run
        self._settings = settings
        self._audience = audience
        self._loop = loop
        self._relay = relay
        self.timed: dict[str, Attempt] = {}
        self._has_hub = False
        # The `once` functions that have ended since the last commit.
        self.unstored: list[Watch] = []
        self._left: list[Watch] = []

    @cached_property
    def _ends_with_us(self) -> bool:
        """Whether the executor's functions stop when this process does, or when it loses them."""
        if (executor := self._settings.executor) is None:
            return True
        from concurrent.futures import ProcessPoolExecutor

        from agentic.executors.processes import ProcessExecutor

        return isinstance(executor, ThreadPoolExecutor | ProcessPoolExecutor | ProcessExecutor)

    @contextmanager
    def placed(self, starts: list[Candidate]) -> Iterator[None]:
        """Around their commit and launch: each `once` start says where its function runs."""
        places = {}
        for start in starts:
            if start.entry.change.get("once"):
                places[start] = liveness.begin() if self._ends_with_us else None
                start.entry.change["place"] = places[start]
        try:
            yield
        finally:
            for start, place in places.items():
                if place is not None and not start.is_launched:
                    liveness.end(place)

    def launch(self, candidate: Candidate) -> None:
        state, definition = candidate.node.state, candidate.definition
        attempt = Attempt(candidate.node, definition, definition.options.timeout)
        function = (definition.fallback if state.fallback else None) or definition.function
        hints, context = function.hints, None
        if hints.context_parameter:
            attempt.context = context = self._context(attempt, state)
        secret_schema = definition.input_schema if candidate.secrets else None
        options = definition.options
        guards = Guards(state.id, state.once, options.tags, bool(options.approval), state.approvers)
        call = Call(function, candidate.parameters, context, secret_schema, guards)
        work: Callable[[], Any] = call.run
        if state.once or definition.options.tags:
            if asked_after_race(candidate):
                return
            candidate.is_launched = True
            attempt.watch = Watch(self._run, attempt.node)
            work = partial(attempt.watch.run, work)
        self.running[state.id] = attempt
        if attempt.timeout is not None:
            self.timed[state.id] = attempt
        if self._settings.executor is None and not hints.is_async:
            self._on_crew(attempt, work, self._returned)
            return
        try:
            attempt.future = future = self._submit(attempt, call)
        except (RuntimeError, NotStarted) as refusal:
            self._fail(attempt, Outcome.of_error(Fault.INPUT, refusal))
        else:
            if attempt.watch is not None and attempt.may_be_queued:
                attempt.watch.future = future
                attempt.watch.is_killable = self._ends_with_us
            letter = partial(_deliver, attempt, self._future_done, future)
            future.add_done_callback(lambda _: self._relay.post(letter))

    def _submit(self, attempt: Attempt, call: Call) -> Future[Any]:
        executor, context = self._settings.executor, self._variables(attempt)
        if executor is not None and not isinstance(executor, ThreadPoolExecutor):
            return _send_away(executor, attempt, call)
        if executor is not None and not call.function.hints.is_async:
            attempt.may_be_queued = True
            return executor.submit(context.run, call.run)
        attempt.start_clock()
        work = call.arun() if attempt.watch is None else attempt.watch.arun(call.arun)
        return context.run(self._loop.submit, work)

    def _on_crew(
        self, attempt: Attempt, work: Callable[[], Any], then: Callable[[Attempt, Any], None]
    ) -> None:
        variables, post = self._variables(attempt), self._relay.post_from_crew

        def job() -> None:
            if not attempt.is_abandoned:
                attempt.start_clock()
                result = variables.run(work)
                attempt.deadline = math.inf
                post(lambda: _deliver(attempt, then, result))

        self._relay.crew.jobs.append(job)

    def _variables(self, attempt: Attempt) -> contextvars.Context:
        context = self._relay.context.copy()
        self._audience.prepare(context, attempt.node.state)
        return context

    def _context(self, attempt: Attempt, state: TaskState) -> Context:
        def tell(event: str, data: dict[str, Any]) -> None:
            if self._audience.is_listening():
                self._relay.post(partial(self._announce_live, attempt, event, data))

        run = self._run.state
        resources = self._settings.resources or {}
        attempt.link = LocalLink(run, state, resources, tell, self._run.journal.kernel)
        failure = state.failure
        return Context(
            attempt.link,
            run_id=run.run_id,
            task_id=state.id,
            attempt=state.attempt,
            idempotency_key=strict_json.digest([run.run_id, state.id, state.parameters]),
            feedback=f"{failure['type']}: {failure['message']}" if failure else None,
            token_limit=attempt.definition.options.token_limit,
        )

    def _announce_live(self, attempt: Attempt, event: str, data: dict[str, Any]) -> None:
        if self.running.get(attempt.node.id) is attempt:
            self._audience.tell(event, attempt.node.state.snapshot(), data)

    def _future_done(self, attempt: Attempt, future: Future[Outcome]) -> None:
        try:
            outcome = future.result()
        except BrokenExecutor:
            self._finish(attempt)
            if self._run.state.status != "cancelled":
                cut_off(self._run, attempt.node, is_killed=self._ends_with_us)
            return
        except NotStarted as error:
            outcome = Outcome.of_error(Fault.INPUT, error)
        except BaseException as error:
            outcome = Outcome.of_error(Fault.UNKNOWN, error)
        # Another process has no store to check its citations in.
        store = self._run.journal.store
        if missing := next((id for id in outcome.cited if store.get(id) is None), None):
            outcome = Outcome.of_error(Fault.OUTPUT, unknown_record(missing))
        attempt.future = None
        self._returned(attempt, outcome)

    def _returned(self, attempt: Attempt, outcome: Outcome) -> None:
        attempt.spent = {"seconds": int(outcome.seconds * 1e7) / 1e7}
        if outcome.tokens:
            attempt.spent["tokens"] = attempt.node.state.tokens + outcome.tokens
        definition = attempt.definition
        if outcome.error is not None and _is_interrupt(outcome.error):
            # As if the process had died there: the resume decides what follows.
            self._abandon(attempt)
            self.interrupt = outcome.error
        elif attempt.timeout is not None and outcome.seconds > attempt.timeout:
            self._time_out(attempt)
        elif outcome.fault is not None:
            self._fail(attempt, outcome)
        elif definition.has_output_rules and (
            problems := definition.output_problems(outcome.output)
        ):
            refusal = OutputError(f"the output of task {attempt.node.id!r} is not valid", problems)
            self._fail(attempt, Outcome.of_error(Fault.OUTPUT, refusal))
        else:
            attempt.output, attempt.cited = outcome.output, outcome.cited
            if definition.options.verify or self._audience.hubs_for(attempt.node.id):
                self._begin_verifying(attempt)
            else:
                self._complete(attempt)

    def _begin_verifying(self, attempt: Attempt) -> None:
        if not self._has_hub:
            self._has_hub = True
            VerificationHub.steer(self._run.journal, self._verify)
        self._run.change(attempt.node, {"status": "verifying"})

    def _verify(self, task: TaskState) -> None:
        attempt, hubs = self.running[task.id], self._audience.hubs_for(task.id)
        checks = bind_checks(attempt.definition, hubs, task, attempt.output)
        attempt.deadline = None
        self.checking.add(attempt)
        self._on_crew(attempt, partial(judge, checks, self._loop.resolve), self._verified)

    def _verified(self, attempt: Attempt, result: VerificationResult) -> None:
        self.checking.discard(attempt)
        verification = {"verification": result.to_dict()}
        if result.ok:
            self._run.change(attempt.node, verification)
            self._complete(attempt)
        else:
            refusal = VerificationError(result.reason)
            self._fail(attempt, Outcome.of_error(Fault.OUTPUT, refusal), verification)

    def _complete(self, attempt: Attempt) -> None:
        change = self._finish(attempt)
        change["status"], change["output"] = "completed", attempt.output
        ttl = attempt.definition.options.ttl
        ttl_ms = None if ttl is None else max(1, round(ttl * 1000))
        self._run.journal.stage(Entry(attempt.node.state, change, attempt.cited, None, ttl_ms))

    def _fail(self, attempt: Attempt, outcome: Outcome, also: Change | None = None) -> None:
        change = {**self._finish(attempt), **(also or {})}
        for undo in attempt.context.undo if attempt.context else ():
            try:
                undo()
            except StoreError:
                raise
            except Exception as error:
                logger.error("on_discard of %r raised %s", attempt.node.id, type(error).__name__)
        if self._run.state.status == "cancelled" and outcome.failure is not None:
            status = _AFTER_CANCEL.get(outcome.fault) if attempt.node.state.once else None
            change |= {"failure": outcome.failure.to_dict(), "status": status or "cancelled"}
            self._run.change(attempt.node, change)
        else:
            late = None if attempt.watch is None else attempt.watch.result()
            attempt_failed(self._run, attempt.node, outcome, change, late)

    def _finish(self, attempt: Attempt) -> Change:
        node = attempt.node
        del self.running[node.id]
        self.timed.pop(node.id, None)
        self._run.scheduler.slots.release(node)
        if attempt.watch is not None:
            attempt.watch.leave()
            if attempt.watch.future.done():
                self.unstored.append(attempt.watch)
        return attempt.spent or {}

    def _time_out(self, attempt: Attempt) -> None:
        attempt.abandon()
        if (
            (watch := attempt.watch)
            and watch.is_once
            and not attempt.may_be_queued
            and attempt.future
        ):
            # An async function that heeds its cancel is then known to have ended.
            wait([watch.future], _CANCEL_SECONDS)
        error = TimeoutError(f"task {attempt.node.id!r} passed its timeout of {attempt.timeout} s")
        self._fail(attempt, Outcome.of_error(Fault.UNKNOWN, error))

    def enforce_timeouts(self) -> None:
        for attempt in [*self.timed.values()]:
            future, deadline = attempt.future, attempt.deadline
            if deadline is None and future is not None and future.running():
                attempt.start_clock()
            elif deadline and deadline <= time.monotonic() and not (future and future.done()):
                self._time_out(attempt)

    def seconds_to_timeout(self) -> float:
        """Until `enforce_timeouts` could have something to do."""
        soonest, now = math.inf, time.monotonic()
        for attempt in self.timed.values():
            unstarted = _QUEUED_SECONDS if attempt.future else attempt.timeout or 0
            soonest = min(soonest, attempt.deadline - now if attempt.deadline else unstarted)
        return soonest

    def abandon(self, *, spare_once: bool = False) -> None:
        """Give up on running attempts. In the store they stay as they are."""
        for attempt in list(self.running.values()):
            if self._withdraw(attempt):
                self._abandon(attempt)
                self._run.change(attempt.node, {"status": "cancelled"})
            elif not (spare_once and attempt.node.state.once):
                self._abandon(attempt)

    def _abandon(self, attempt: Attempt) -> None:
        attempt.abandon()
        del self.running[attempt.node.id]
        self.timed.pop(attempt.node.id, None)
        if attempt.watch is not None and attempt.watch.future.done():
            self._left.append(attempt.watch)

    def store_late_results(self) -> None:
        """As the driver leaves. Only one of them waits for a store that is down."""
        all(watch.store_result() for watch in (*self._left, *self.unstored))

    def _withdraw(self, attempt: Attempt) -> bool:
        """Take a cancelled run's task out of an executor's queue, if it is still there."""
        future, is_cancelled = attempt.future, self._run.state.status == "cancelled"
        return is_cancelled and future is not None and attempt.may_be_queued and future.cancel()


def _deliver(attempt: Attempt, then: Callable[[Attempt, Any], None], result: Any) -> None:
    if not attempt.is_abandoned:
        then(attempt, result)


def _send_away(executor: Executor, attempt: Attempt, call: Call) -> Future[Any]:
    from concurrent.futures import ProcessPoolExecutor

    from agentic.executors.jobs import JobExecutor
    from agentic.executors.pool import PoolJob

    attempt.may_be_queued = True
    if isinstance(executor, ProcessPoolExecutor):
        return PoolJob(executor, call, attempt.node.state.once)
    if not isinstance(executor, JobExecutor):
        return executor.submit(call.run)
    job = executor.submit_call(call)
    if attempt.link is not None:
        attempt.link.on_cancel = job.warn
    return job


def _is_interrupt(error: BaseException) -> bool:
    """A stray `sys.exit` or cancellation only fails its task."""
    if isinstance(error, Exception | SystemExit):
        return False
    return type(error).__name__ != "CancelledError"

"""Attempts in flight: launching them, timing them out, and recording how they end."""

from __future__ import annotations

import contextvars
import logging
import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from agentic import strict_json
from agentic.engine import failures
from agentic.engine.link import LocalLink
from agentic.engine.needs import Mailbox
from agentic.engine.observers import Observers
from agentic.engine.rules import approval
from agentic.engine.rules.once import OnceCalls, result_of
from agentic.engine.settings import RunSettings
from agentic.engine.spending import Spending
from agentic.engine.start import Start
from agentic.engine.verification import Verification, VerificationHub
from agentic.errors import OutputError, StoreError, VerificationError, is_interrupt
from agentic.executors.call import CallOutcome, Fault, FunctionCall
from agentic.executors.execution import Execution, execute
from agentic.executors.task_log import Logged, TaskLog
from agentic.journal import changes
from agentic.journal.entries import TaskEntry
from agentic.journal.writer import Journal
from agentic.stores.base import unknown_record
from agentic.tasks.amounts import Amounts, growth, plus
from agentic.tasks.context import Context
from agentic.tasks.guards import Guards
from agentic.tasks.state import Change, TaskState
from agentic.tasks.verification import VerificationResult

# How often to look whether a queued task that has a timeout has begun.
_QUEUED_SECONDS = 0.01
# An async task that has timed out may clean up for so long before anything follows.
_CANCEL_SECONDS = 1.0

logger = logging.getLogger("agentic")


class Attempt:
    call: Execution
    context: Context | None = None
    link: LocalLink | None = None
    log: TaskLog
    # Its latest `context.progress`, and whether the driver is yet to take that.
    report: dict[str, Any]
    has_report = False
    # Set once it has timed out, and was sent its cancel.
    given_up_at: float | None = None

    def __init__(self, start: Start) -> None:
        self.node = start.node
        self.definition = start.definition
        self.hit, self.cache_key = start.hit, start.cache_key
        # What it has spent, as far as the driver has heard.
        self.spent: Amounts = {}
        # To be stored with its end.
        self.also: Change = {}

    def warn(self) -> None:
        """Make `Context.cancelled` true."""
        if self.link is not None and not self.link.cancelled:
            self.link.cancelled = True
            self.call.warn()

    def abandon(self) -> None:
        self.warn()
        if self.hit is None and not self.call.is_over:
            self.call.abandon()

    def deadline(self) -> float | None:
        if self.given_up_at is not None:
            return self.given_up_at + _CANCEL_SECONDS
        self.call.look()
        return self.call.began and self.call.began + (self.definition.options.timeout or 0)


class Attempts:
    def __init__(
        self, journal: Journal, settings: RunSettings, observers: Observers, mailbox: Mailbox
    ) -> None:
        self.running: dict[str, Attempt] = {}
        self.timed: dict[str, Attempt] = {}
        # The ids of those whose checks began since the last turn, and have no verdict yet.
        self.checking: set[str] = set()
        # Async functions that were cancelled, and may be cleaning up.
        self.cancelled: list[Execution] = []
        # The `progress` and `chunk` events that are yet to be sent.
        self.told: list[tuple[str, TaskState, dict[str, Any]]] = []
        # A KeyboardInterrupt, or the like, that a task raised.
        self.interrupt: BaseException | None = None
        # The outputs to cache after the next commit: by their lifetime, the tasks by their keys.
        self.to_offer: dict[float, dict[str, str]] = {}
        self.once = OnceCalls(settings.store, journal.state.run_id, settings.executor)
        self.spending = Spending(journal)
        self._journal = journal
        self._settings = settings
        self._observers = observers
        self._mailbox = mailbox
        self._hub: VerificationHub | None = None

    def launch(self, start: Start) -> None:
        state, definition, settings = start.node.state, start.definition, self._settings
        if approval.asked_after_race(start):
            return
        attempt, options = Attempt(start), definition.options
        if start.hit is not None:
            self.running[state.id] = attempt
            self._check(attempt, CallOutcome(start.hit.output, cited=(start.hit.record_id,)))
            return
        function = (definition.fallback if state.fallback else None) or definition.function
        if function.hints.context_parameter:
            attempt.context = self._context(attempt, state)
        secret_schema = definition.input_schema if start.secrets else None
        guards = Guards(state.id, state.once, options.tags, bool(options.approval), state.approvers)
        guards.run_id = self._journal.state.run_id
        attempt.log = TaskLog(partial(self._hear_log, attempt))
        files = self._journal.files
        call = FunctionCall(
            function, start.parameters, attempt.context, secret_schema, guards, files, attempt.log
        )
        variables = self._variables(state)
        attempt.call = execute(call, variables, settings.executor, settings.threads, settings.loop)
        self.running[state.id] = attempt
        if options.timeout is not None:
            self.timed[state.id] = attempt
        attempt.call.then(partial(self._mailbox.post, partial(self._call_ended, attempt)))
        if state.is_followed:
            self.once.launched(state)

    def _variables(self, state: TaskState) -> contextvars.Context:
        variables = contextvars.copy_context()
        self._observers.prepare(variables, state)
        return variables

    def _context(self, attempt: Attempt, state: TaskState) -> Context:
        def tell(event: str, data: dict[str, Any]) -> None:
            if event == "spent":
                self._mailbox.post(partial(self._spent, attempt, data))
                return
            if event == "progress":
                # However often it reports, one call waits for the driver.
                attempt.report = data
                if not attempt.has_report:
                    attempt.has_report = True
                    self._mailbox.post(partial(self._reported, attempt))
            if event == "chunk" or self._observers.is_listening:
                self._mailbox.post(partial(self._tell, attempt, event, data))

        run, failure = self._journal.state, state.failure
        resources = self._settings.resources or {}
        attempt.link = LocalLink(run, state, resources, tell, self._journal.kernel)
        return Context(
            attempt.link,
            run_id=run.run_id,
            task_id=state.id,
            attempt=state.attempt,
            idempotency_key=strict_json.digest([run.run_id, state.id, state.parameters]),
            feedback=f"{failure['type']}: {failure['message']}" if failure else None,
            token_limit=attempt.definition.options.token_limit,
        )

    def _is_current(self, attempt: Attempt) -> bool:
        return self.running.get(attempt.node.id) is attempt

    def _tell(self, attempt: Attempt, event: str, data: dict[str, Any]) -> None:
        if not self._is_current(attempt):
            return
        if event == "chunk":
            self._journal.stage_chunk(attempt.node.state, data["chunk"])
        if self._observers.is_listening:
            self.told.append((event, attempt.node.state.snapshot(), data))

    def _hear_log(self, attempt: Attempt) -> None:
        self._mailbox.post(lambda: self._logged(attempt, attempt.log.take()))

    def _logged(self, attempt: Attempt, entries: Sequence[Logged]) -> None:
        if entries:
            self._journal.stage_logs(attempt.node.state, entries)

    def _reported(self, attempt: Attempt) -> None:
        attempt.has_report = False
        if self._is_current(attempt):
            self._journal.progress.take(attempt.node.state, **attempt.report)

    def _spent(self, attempt: Attempt, sums: Amounts) -> None:
        """It counts even if the run has given up on the attempt."""
        more = growth(attempt.spent, sums)
        attempt.spent = plus(attempt.spent, more)
        self.spending.add(attempt.node.state, more)

    # How an attempt ends

    def _call_ended(self, attempt: Attempt) -> None:
        if attempt.context is not None and (outcome := attempt.call.outcome) is not None:
            self._spent(attempt, outcome.spent)
            for chunk in outcome.chunks:
                self._tell(attempt, "chunk", {"chunk": chunk})
        if not self._is_current(attempt):
            return
        if attempt.given_up_at is not None:
            self._time_out(attempt)
        elif (outcome := attempt.call.outcome) is not None:
            self._returned(attempt, outcome)
        else:
            self._finish(attempt)
            if not attempt.node.run.is_cancelled:
                attempt.node.cut_off(is_killed=not attempt.call.is_lost)

    def _returned(self, attempt: Attempt, outcome: CallOutcome) -> None:
        node, definition = attempt.node, attempt.definition
        self.timed.pop(node.id, None)
        attempt.also["seconds"] = int(outcome.seconds * 1e7) / 1e7
        if outcome.error is not None and is_interrupt(outcome.error):
            # As if the process had died there: the resume decides what follows.
            self._abandon(attempt)
            self.interrupt = outcome.error
        elif outcome.seconds > (definition.options.timeout or math.inf):
            self._time_out(attempt)
        elif outcome.fault is not None:
            self._fail(attempt, outcome)
        elif (refusal := self._refusal(attempt, outcome)) is not None:
            self._fail(attempt, CallOutcome.of_error(Fault.OUTPUT, refusal))
        else:
            self._check(attempt, outcome)

    def _check(self, attempt: Attempt, outcome: CallOutcome) -> None:
        if (hubs := self._observers.hubs_for(attempt.node.id)) or attempt.definition.options.verify:
            self._verify(attempt, outcome, hubs)
        else:
            self._complete(attempt, outcome)

    def _refusal(self, attempt: Attempt, outcome: CallOutcome) -> Exception | None:
        for id in outcome.cited:
            # Another process has no store to check its citations in.
            if self._journal.store.get(id) is None:
                return unknown_record(id)
        # The call has held it to the function's own hint, which elsewhere may be another version's.
        is_judged = self._settings.executor is None and not attempt.definition.has_output_rules
        if not is_judged and (problems := attempt.definition.output_problems(outcome.output)):
            return OutputError(f"the output of task {attempt.node.id!r} is not valid", problems)
        return None

    def _verify(self, attempt: Attempt, outcome: CallOutcome, hubs: list[VerificationHub]) -> None:
        def verified(result: VerificationResult) -> None:
            self._mailbox.post(partial(self._verified, attempt, outcome, result))

        if self._hub is None:
            self._hub = VerificationHub()
            self._hub.attach(self._journal, self._settings.threads, self._settings.loop)
        state = attempt.node.state
        self._hub.expected[state.id] = Verification(
            attempt.definition, hubs, outcome.output, partial(self._variables, state), verified
        )
        self.checking.add(state.id)
        attempt.node.record(changes.verifying())

    def _verified(self, attempt: Attempt, outcome: CallOutcome, result: VerificationResult) -> None:
        if not self._is_current(attempt):
            return
        self.checking.discard(attempt.node.id)
        if result.ok:
            attempt.node.record(changes.verified(result.to_dict()))
            self._complete(attempt, outcome)
        elif attempt.hit is not None:
            self._finish(attempt)
            attempt.node.has_missed = True
            attempt.node.record(changes.retrying(changes.verified(result.to_dict())))
        else:
            attempt.also.update(changes.verified(result.to_dict()))
            refusal = CallOutcome.of_error(Fault.OUTPUT, VerificationError(result.reason))
            refusal.refused = {"output": outcome.output}
            self._fail(attempt, refusal)

    def _complete(self, attempt: Attempt, outcome: CallOutcome) -> None:
        self._finish(attempt)
        change: Change = {**self._also(attempt), **changes.completed(outcome.output)}
        node, options = attempt.node, attempt.definition.options
        if attempt.hit is not None:
            change = changes.reused(outcome.output, attempt.hit.run_id)
        elif attempt.cache_key and options.cache and not node.state.fallback:
            change["cache_key"] = attempt.cache_key
            self.to_offer.setdefault(options.cache, {})[attempt.cache_key] = node.id
        ttl = options.ttl
        ttl_ms = None if ttl is None else max(1, round(ttl * 1000))
        self._journal.stage(TaskEntry(attempt.node.state, change, outcome.cited, ttl_ms))

    def _fail(self, attempt: Attempt, outcome: CallOutcome) -> None:
        late = result_of(attempt.call)
        self._finish(attempt)
        for undo in attempt.context.undo if attempt.context else ():
            try:
                undo()
            except StoreError:
                raise
            except Exception as error:
                logger.error("on_discard of %r raised %s", attempt.node.id, type(error).__name__)
        has_acted = outcome.fault in (Fault.UNKNOWN, Fault.OUTPUT)
        how = has_acted and ("started" if late is None else "returned")
        attempt.also.update(changes.acted(attempt.node.state, how))
        failures.attempt_failed(attempt.node, outcome, self._also(attempt), late)

    def _also(self, attempt: Attempt) -> Change:
        return {**attempt.also, **self.spending.take(attempt.node.state)}

    def _finish(self, attempt: Attempt, *, is_recorded: bool = True) -> None:
        node = attempt.node
        del self.running[node.id]
        self.timed.pop(node.id, None)
        if is_recorded:
            node.scheduler.slots.release(node)
        if attempt.hit is not None:
            return
        self._logged(attempt, attempt.log.close())
        if (outcome := attempt.call.outcome) is not None:
            self._logged(attempt, outcome.logged)
        if not (call := attempt.call).is_over:
            node.last_call = call
            if call.is_on_loop:
                self.cancelled = [*(c for c in self.cancelled if not c.is_over), call]
        if node.state.is_followed:
            self.once.attempt_over(node.state, call, is_recorded=is_recorded)

    # Timeouts

    def enforce_timeouts(self) -> None:
        for attempt in [*self.timed.values()]:
            deadline = attempt.deadline()
            if deadline is None or deadline > time.monotonic() or attempt.call.is_over:
                continue
            if attempt.call.is_on_loop and attempt.given_up_at is None:
                attempt.given_up_at = time.monotonic()
                attempt.abandon()
            else:
                self._time_out(attempt)

    def seconds_to_timeout(self) -> float:
        """Until `enforce_timeouts` could have something to do."""
        now = time.monotonic()
        deadlines = (attempt.deadline() or now + _QUEUED_SECONDS for attempt in self.timed.values())
        return min(deadlines, default=math.inf) - now

    def _time_out(self, attempt: Attempt) -> None:
        attempt.abandon()
        limit = attempt.definition.options.timeout
        error = TimeoutError(f"task {attempt.node.id!r} passed its timeout of {limit} s")
        self._fail(attempt, CallOutcome.of_error(Fault.UNKNOWN, error))

    # Leaving

    def stop(self, *, spare_once: bool) -> None:
        """Give up on running attempts, because the driver was asked to. That counts as no cut."""
        for attempt in list(self.running.values()):
            node, call = attempt.node, None if attempt.hit else attempt.call
            state, is_cancelled = node.state, node.run.is_cancelled
            if is_cancelled and call and not call.is_over and call.withdraw():
                self._abandon(attempt)
                node.record(changes.withdrawn(state))
            elif not (spare_once and (state.is_followed if is_cancelled else state.once)):
                self._abandon(attempt)
                if not (state.once or is_cancelled):
                    node.record(changes.retrying())

    def close(self) -> None:
        """In the store, what still runs stays as it is."""
        for attempt in list(self.running.values()):
            self._abandon(attempt)
        self.once.close()

    def _abandon(self, attempt: Attempt) -> None:
        attempt.abandon()
        self._finish(attempt, is_recorded=False)

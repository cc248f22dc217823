"""Attempts in flight: launching them, timing them out, and recording how they end."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any

from agentic import strict_json
from agentic.errors import OutputError, VerificationError
from agentic.executors.call import Call, Fault, Outcome
from agentic.executors.loop import EventLoop
from agentic.executors.threads import ThreadExecutor
from agentic.journal.writer import Entry
from agentic.runs.audience import Audience
from agentic.runs.candidate import Candidate
from agentic.runs.failures import attempt_failed, cut_off
from agentic.runs.hub import VerificationHub, bind_checks, judge
from agentic.runs.link import LocalLink
from agentic.runs.live import LiveRun
from agentic.runs.settings import RunSettings
from agentic.tasks.context import Context
from agentic.tasks.state import Change, TaskState

# Other threads hand the driver what it should do next.
Mailbox = SimpleQueue[Callable[[], None]]


class Attempt:
    future: Future[Any]
    link: LocalLink | None = None
    # Its timeout runs from when it really starts, which another executor may put off.
    deadline: float | None = None
    output: Any = None
    cited: tuple[str, ...] = ()
    # What it cost, once it has returned or raised.
    spent: Change | None = None

    def __init__(self, candidate: Candidate) -> None:
        self.node = candidate.node
        self.definition = candidate.definition
        self.timeout = candidate.definition.options.timeout

    def abandon(self) -> None:
        if self.link is not None:
            self.link.cancelled = True
        self.future.cancel()


class Attempts:
    def __init__(
        self,
        run: LiveRun,
        settings: RunSettings,
        audience: Audience,
        loop: EventLoop,
        mail: Mailbox,
    ) -> None:
        self.running: dict[str, Attempt] = {}
        # A KeyboardInterrupt, or the like, that a task raised.
        self.interrupt: BaseException | None = None
        self.has_new_checks = False
        self._run = run
        self._settings = settings
        self._audience = audience
        self._loop = loop
        self._mail = mail
        self._threads = ThreadExecutor()
        self._timed: dict[str, Attempt] = {}
        VerificationHub.steer(run.journal, self._verify)

    def launch(self, candidate: Candidate) -> None:
        attempt, state, definition = Attempt(candidate), candidate.node.state, candidate.definition
        function = (definition.fallback if state.fallback else None) or definition.function
        context = self._context(attempt, state) if function.hints.context_parameter else None
        secret_schema = definition.input_schema if candidate.secrets else None
        call = Call(function, candidate.parameters, context, secret_schema)
        executor = self._settings.executor
        is_local = executor is None or isinstance(executor, ThreadPoolExecutor | ThreadExecutor)
        try:
            if not is_local and executor is not None:
                future = executor.submit(call.run)
            elif function.hints.is_async:
                future = self._loop.submit(call.arun())
            else:
                future = (executor or self._threads).submit(copy_context().run, call.run)
        except RuntimeError as refusal:
            future = Future()
            future.set_result(Outcome.of_error(Fault.INPUT, refusal))
        self.running[state.id] = attempt
        has_begun = executor is None or (is_local and function.hints.is_async)
        self._follow(attempt, future, self._returned, has_begun)

    def _context(self, attempt: Attempt, state: TaskState) -> Context:
        def tell(event: str, data: dict[str, Any]) -> None:
            self._mail.put(partial(self._announce_live, attempt, event, data))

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

    def _follow(
        self,
        attempt: Attempt,
        future: Future[Any],
        then: Callable[[Attempt], None],
        has_begun: bool,
    ) -> None:
        attempt.future = future
        if attempt.timeout is not None:
            self._timed[attempt.node.id] = attempt
            attempt.deadline = time.monotonic() + attempt.timeout if has_begun else None

        def unless_abandoned() -> None:
            if self.running.get(attempt.node.id) is attempt:
                then(attempt)

        future.add_done_callback(lambda _: self._mail.put(unless_abandoned))

    def _returned(self, attempt: Attempt) -> None:
        try:
            outcome: Outcome = attempt.future.result()
        except BrokenExecutor:
            self._finish(attempt)
            cut_off(self._run, attempt.node)
            return
        except BaseException as error:
            outcome = Outcome.of_error(Fault.UNKNOWN, error)
        attempt.spent = {"seconds": round(outcome.seconds, 7)}
        if outcome.tokens:
            attempt.spent["tokens"] = attempt.node.state.tokens + outcome.tokens
        if _is_interrupt(outcome.error):
            # As if the process had died there: the resume decides what follows.
            self.running.pop(attempt.node.id)
            self._timed.pop(attempt.node.id, None)
            self.interrupt = outcome.error
        elif attempt.timeout is not None and outcome.seconds > attempt.timeout:
            self._time_out(attempt)
        elif outcome.fault is not None:
            self._fail(attempt, outcome)
        elif problems := attempt.definition.output_problems(outcome.output):
            refusal = OutputError(f"the output of task {attempt.node.id!r} is not valid", problems)
            self._fail(attempt, Outcome.of_error(Fault.OUTPUT, refusal))
        else:
            attempt.output, attempt.cited = outcome.output, outcome.cited
            if attempt.definition.options.verify or self._audience.hubs_for(attempt.node.id):
                self._run.change(attempt.node, {"status": "verifying"})
            else:
                self._complete(attempt)

    def _verify(self, task: TaskState) -> None:
        attempt, hubs = self.running[task.id], self._audience.hubs_for(task.id)
        checks = bind_checks(attempt.definition, hubs, task, attempt.output)
        future = self._threads.submit(copy_context().run, judge, checks, self._loop.resolve)
        self._follow(attempt, future, self._verified, has_begun=True)
        self.has_new_checks = True

    def _verified(self, attempt: Attempt) -> None:
        result = attempt.future.result()
        verification = {"verification": result.to_dict()}
        if result.ok:
            self._run.change(attempt.node, verification)
            self._complete(attempt)
        else:
            refusal = VerificationError(result.reason)
            self._fail(attempt, Outcome.of_error(Fault.OUTPUT, refusal), verification)

    def _complete(self, attempt: Attempt) -> None:
        change = {**self._finish(attempt), "status": "completed", "output": attempt.output}
        ttl = attempt.definition.options.ttl
        ttl_ms = None if ttl is None else max(1, round(ttl * 1000))
        self._run.journal.stage(Entry(attempt.node.state, change, attempt.cited, ttl_ms=ttl_ms))

    def _fail(self, attempt: Attempt, outcome: Outcome, also: Change | None = None) -> None:
        change = {**self._finish(attempt), **(also or {})}
        if self._run.state.status == "cancelled" and outcome.failure is not None:
            change |= {"failure": outcome.failure.to_dict(), "status": "cancelled"}
            self._run.change(attempt.node, change)
        else:
            attempt_failed(self._run, attempt.node, outcome, change)

    def _finish(self, attempt: Attempt) -> Change:
        node = attempt.node
        del self.running[node.id]
        self._timed.pop(node.id, None)
        self._run.scheduler.slots.release(node)
        return attempt.spent or {}

    def _time_out(self, attempt: Attempt) -> None:
        attempt.abandon()
        error = TimeoutError(f"task {attempt.node.id!r} passed its timeout of {attempt.timeout} s")
        self._fail(attempt, Outcome.of_error(Fault.UNKNOWN, error))

    def enforce_timeouts(self) -> float | None:
        """Fail the attempts that are overdue. Gives the seconds until it should look again."""
        now, waits = time.monotonic(), []
        for attempt in list(self._timed.values()):
            if attempt.deadline is None and attempt.future.running():
                attempt.deadline = now + (attempt.timeout or 0)
            if attempt.deadline is None:
                waits.append(0.01)
            elif attempt.deadline > now:
                waits.append(attempt.deadline - now)
            elif not attempt.future.done():
                self._time_out(attempt)
                waits.append(0)
        return min(waits, default=None)

    def abandon(self, *, spare_once: bool = False) -> None:
        """Give up on running attempts. In the store they stay as they are."""
        for id, attempt in list(self.running.items()):
            if not (spare_once and attempt.node.state.once):
                attempt.abandon()
                del self.running[id]
                self._timed.pop(id, None)

    def close(self) -> None:
        self.abandon()
        self._threads.shutdown(wait=False)


def _is_interrupt(error: BaseException | None) -> bool:
    """A stray `sys.exit` or cancellation only fails its task."""
    if error is None or isinstance(error, Exception | SystemExit):
        return False
    return type(error).__name__ != "CancelledError"

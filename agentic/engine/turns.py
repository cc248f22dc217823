"""The one loop behind `run`, `arun`, `perform` and the worker: decide, commit, announce, launch."""

from __future__ import annotations

import math
import time

from agentic.engine.attempts import Attempts
from agentic.engine.driver import Relay
from agentic.engine.live import LiveRun
from agentic.engine.observers import Audience
from agentic.engine.rules.refusals import start_refused
from agentic.engine.settings import RunSettings
from agentic.engine.start import Candidate
from agentic.engine.starter import Visitor
from agentic.executors.loop import EventLoop
from agentic.intervention import decisions
from agentic.intervention.cancel import end_tasks
from agentic.journal import names
from agentic.journal.writer import Rest
from agentic.stores import Record
from agentic.stores.fleet import watching
from agentic.tasks.status import RunStatus

GRACE_SECONDS = 10.0
_POLL_SECONDS = 0.1
# A quick check then shares its task's commit.
_CHECK_SECONDS = 0.002


class Control:
    """The handle by which a signal handler, or another thread, stops a driver."""

    def __init__(self) -> None:
        self.relay = Relay()
        self.stop_at: float | None = None
        self.spares_only_once = False
        # A worker sets these: the longest back-off to stay for, and that it creates no run.
        self.patience = math.inf
        self.only_resumes = False

    def stop(self) -> None:
        """Start nothing more, and wait a while for what runs; a second call ends the wait."""
        self.stop_at = time.monotonic() + (GRACE_SECONDS if self.stop_at is None else 0)
        self.relay.ring()

    def stop_soon(self) -> None:
        """`stop`, but wait only for `once` tasks: the others can simply run again."""
        self.spares_only_once = True
        self.stop()


class Driver:
    def __init__(
        self,
        run: LiveRun,
        settings: RunSettings,
        audience: Audience,
        loop: EventLoop,
        control: Control,
    ) -> None:
        self._run = run
        self._journal = run.journal
        self._scheduler = run.scheduler
        self._waits_for_people = settings.wait
        self._uses_crew = settings.executor is None and run.blueprint.has_sync_task
        self._audience = audience
        self._control = control
        self._visitor = Visitor(run)
        self._attempts = Attempts(run, settings, audience, loop, control.relay)
        self._rest: Rest | None = None
        self._poll_at = time.monotonic() + _POLL_SECONDS
        self._has_news = False
        self._commit_by: float | None = None

    def drive(self) -> None:
        relay, run_id = self._control.relay, self._run.state.run_id
        try:
            with watching(self._journal.store, run_id, lambda: relay.post(self._poll_now)):
                relay.run(self._step, self._audience.is_listening, uses_crew=self._uses_crew)
        finally:
            self._attempts.abandon()
            self._attempts.store_late_results()
            self._visitor.permits.release()
        if self._attempts.interrupt is not None:
            raise self._attempts.interrupt

    def _poll_now(self) -> None:
        self._poll_at = 0

    def _step(self) -> float | None:
        """Take in what has happened, and take a turn. Gives the seconds until the next step."""
        letters, attempts, now = self._control.relay.letters, self._attempts, time.monotonic()
        self._journal.is_heard = self._audience.is_listening()
        # Only what is there now, so that a chatty task cannot put off the commit.
        for _ in range(len(letters)):
            letters.popleft()()
        if attempts.checking:
            self._commit_by = self._commit_by or now + _CHECK_SECONDS
            if now < self._commit_by:
                return self._commit_by - now
            attempts.checking.clear()
        self._commit_by = None
        if now >= self._poll_at:
            self._poll_at = now + _POLL_SECONDS
            self._has_news |= self._journal.owes_summary or self._journal.has_news()
            self._check_holds()
        if attempts.timed:
            attempts.enforce_timeouts()
        if not self._turn():
            return None
        while to_close := self._visitor.to_close:
            decisions.close(self._journal.store, *to_close.pop())
            self._has_news = True
        return self._seconds_to_wait()

    def _turn(self) -> bool:
        """One commit at most. Gives whether there will be another turn."""
        run, attempts, control = self._run, self._attempts, self._control
        is_cancelled = run.state.status == "cancelled"
        if (is_cancelled or attempts.interrupt) and control.stop_at is None:
            control.stop()
        if control.stop_at is not None:
            self._wind_down(is_cancelled, is_over=time.monotonic() >= control.stop_at)
        starts = [] if is_cancelled else self._visitor.advance(control.stop_at is None)
        if starts:
            with attempts.placed(starts):
                self._commit(starts, None)
            return True
        rest = None if is_cancelled else self._rest_now()
        is_at_rest = rest is not None and rest == self._rest and not self._journal.staged
        if self._journal.staged or self._has_news or (rest and not is_at_rest):
            is_at_rest = self._commit([], rest)
        if is_at_rest and not (self._waits_for_people and run.state.status == "waiting"):
            return False
        has_leftovers = (
            bool(self._journal.staged) or (run.state.status == "cancelled") != is_cancelled
        )
        return control.stop_at is None or bool(attempts.running) or has_leftovers

    def _wind_down(self, is_cancelled: bool, is_over: bool) -> None:
        attempts = self._attempts
        if is_over or is_cancelled or self._control.spares_only_once:
            attempts.abandon(spare_once=not is_over)
        if is_cancelled:
            for attempt in attempts.running.values():
                if attempt.link is not None:
                    attempt.link.cancelled = True
            end_tasks(self._journal, spare=attempts.running)

    def _rest_now(self) -> Rest | None:
        scheduler = self._scheduler
        if scheduler.slots.in_use or self._visitor.to_close or self._visitor.permits.waiting:
            return None
        due_ms = scheduler.next_due()
        if scheduler.has_work_ahead:
            seconds = 0 if due_ms is None else (due_ms - self._run.clock.now_ms()) / 1000
            if seconds <= self._control.patience:
                return None
        status = scheduler.final_status()
        is_waiting = status is RunStatus.WAITING
        return Rest(status, due_ms if is_waiting else None, tuple(scheduler.held))

    def _commit(self, starts: list[Candidate], rest: Rest | None) -> bool:
        has_asked = bool(self._journal.request_rows)
        verdicts, news, is_at_rest = self._journal.commit([start.entry for start in starts], rest)
        self._attempts.unstored.clear()
        self._rest, self._has_news = rest if is_at_rest else None, False
        for record in news:
            self._hear(record)
        if self._journal.happenings:
            self._audience.announce(self._run.state, self._journal.take_happenings())
        if any(start.node.state.once for start in starts):
            # Observers may have taken long enough for a lease to lapse.
            self._journal.require_claim()
        for start, verdict in zip(starts, verdicts):  # noqa: B905
            if isinstance(verdict, str):
                self._scheduler.slots.started(start.node, start.node.state.started_ms)
                self._attempts.launch(start)
            else:
                start_refused(self._run, start, verdict)
        if rest is not None and not is_at_rest:
            self._check_holds()
        elif (has_asked or self._run.state.status == "waiting") and self._journal.has_news():
            # An observer has just answered.
            self._rest, self._has_news, is_at_rest = None, True, False
        return is_at_rest

    def _hear(self, record: Record) -> None:
        if (task := self._run.state.subject_of(record)) is not None:
            if (node := self._scheduler.nodes.get(task.id)) is not None:
                self._scheduler.agenda.append(node)
        elif record.kind.startswith(names.EVENT):
            self._scheduler.event_arrived(record.payload["name"])

    def _check_holds(self) -> None:
        if self._scheduler.held:
            records = self._journal.kernel.constraints_in_force(self._run.state.run_id)
            in_force = {record.id for record in records}
            self._run.lifted.update(id for id in self._scheduler.held if id not in in_force)
            self._scheduler.holds_changed(in_force)

    def _seconds_to_wait(self) -> float:
        run, scheduler = self._run, self._scheduler
        if scheduler.agenda or self._has_news or self._journal.staged:
            return 0
        is_idle = not (self._attempts.running or self._visitor.permits.waiting)
        if is_idle and self._rest is None and not scheduler.has_work_ahead:
            return 0
        seconds = self._poll_at - time.monotonic()
        if self._attempts.timed:
            seconds = min(seconds, self._attempts.seconds_to_timeout())
        if self._control.stop_at is None and (due_ms := scheduler.next_due()) is not None:
            to_due = (due_ms - run.clock.now_ms()) / 1000
            seconds = min(seconds, run.clock.idle_until(due_ms) if is_idle else to_due)
        return seconds if seconds > 0 else 0

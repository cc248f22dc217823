"""A run's turns: read what has happened, decide, commit, announce, launch."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable

from agentic.engine import driver
from agentic.engine.attempts import Attempts
from agentic.engine.needs import Mailbox, Needs, Wait
from agentic.engine.node import Node
from agentic.engine.observers import Observers
from agentic.engine.resume import failures_acted_on
from agentic.engine.rules import cache, queue
from agentic.engine.rules.budget import BudgetRule
from agentic.engine.rules.quotas import QuotaPlaces
from agentic.engine.rules.refusals import start_refused
from agentic.engine.settings import RunSettings
from agentic.engine.start import Start
from agentic.engine.starter import Starter
from agentic.engine.steps.sub_plan import Root
from agentic.intervention import decisions
from agentic.intervention.cancel import end_tasks
from agentic.journal import changes, names
from agentic.journal.writer import IdleStatus
from agentic.stores import Record
from agentic.stores.fleet import watching
from agentic.tasks.status import RunStatus

GRACE_SECONDS = 10.0
# A quick check then shares its task's commit.
_CHECK_SECONDS = 0.002
# For a cancelled async task, once no other grace is left.
_LAST_SECONDS = 0.2


class Control:
    """The handle by which a signal handler, or another thread, stops a run's turns."""

    def __init__(self) -> None:
        self.mailbox = Mailbox()
        self.stop_at: float | None = None
        self.spares_only_once = False
        self.is_stopped = False
        self.has_news = False

    def tell_of_news(self) -> None:
        """Someone else may have written on the run's trace, or changed a hold."""
        self.has_news = True
        self.mailbox.wake()

    def stop(self) -> None:
        """Start nothing more, and wait a while for what runs; a second call ends the wait."""
        self.is_stopped = True
        self.wind_down()

    def go_on(self) -> bool:
        """After winding down for a cancel. Gives False if someone has stopped the run besides."""
        stop_at, self.stop_at = self.stop_at, None
        if self.is_stopped:
            self.stop_at = stop_at or time.monotonic()
        return not self.is_stopped

    def wind_down(self) -> None:
        self.stop_at = time.monotonic() + (GRACE_SECONDS if self.stop_at is None else 0)
        self.mailbox.wake()

    def stop_soon(self) -> None:
        """`stop`, but wait only for `once` tasks: the others can simply run again."""
        self.spares_only_once = True
        self.stop()


class Turns:
    def __init__(
        self, root: Root, settings: RunSettings, observers: Observers, control: Control
    ) -> None:
        self.root = root
        self._run = root.run
        self._journal = root.journal
        self._scheduler = root.scheduler
        self._functions = root.functions
        self._clock = root.journal.store.clock
        self._settings = settings
        self._observers = observers
        self._control = control
        self._quotas = QuotaPlaces(root.journal, settings.quota_line)
        self._attempts = Attempts(root.journal, settings, observers, control.mailbox)
        self._budget = BudgetRule(root.journal, root.scheduler, self._attempts.spending)
        self._starter = Starter(root.scheduler, self._quotas, self._budget)
        # As it was last committed, if nothing has happened since.
        self._idle: IdleStatus | None = None
        self._holds_checked_at = time.monotonic()

    @property
    def is_resting(self) -> bool:
        return self._functions.is_resting

    def take(self, news: list[Record] | None = None) -> Needs[None]:
        """Until nothing more can be done. With `news`, it goes on from a rest."""
        mailbox, attempts = self._control.mailbox, self._attempts
        self._functions.is_resting = False
        try:
            with watching(self._journal.store, self._run.run_id, self._control.tell_of_news):
                is_going_on = yield from (self._replay() if news is None else self._wake(news))
                while is_going_on:
                    self._journal.is_heard = self._observers.is_listening
                    mailbox.read()
                    if self._control.has_news:
                        self._look_for_news()
                    if attempts.checking:
                        yield from self._wait_for_checks()
                    while attempts.told:
                        yield from self._observers.send(*attempts.told.pop(0))
                    if not (yield from self._turn()):
                        break
                    self._close_requests()
                    self._functions.begin()
                    if self._functions.with_results and not self._journal.staged:
                        self._functions.deliver()
                    yield Wait(self._seconds_to_wait(), self._journal)
            if self._may_rest():
                self._functions.rest()
        finally:
            if not self.is_resting:
                self._functions.drop()
            attempts.close()
            self._quotas.release()
        if attempts.interrupt is not None:
            raise attempts.interrupt

    def _may_rest(self) -> bool:
        is_left_waiting = self._run.status == "waiting" and self._control.stop_at is None
        return is_left_waiting and self._journal.size >= self._settings.kept_from

    def drop(self) -> Needs[None]:
        """End a rest for good."""
        self._functions.is_resting = False
        self._functions.drop()
        yield from self._functions.let_unwind()

    def let_tasks_clean_up(self) -> Needs[None]:
        """A cancelled async task's `finally` would be cut off if the process ended now."""
        yield from self._functions.let_unwind()
        began, control = time.monotonic(), self._control
        cancelled, self._attempts.cancelled = self._attempts.cancelled, []
        for call in cancelled:
            call.then(control.mailbox.wake)
            while not call.is_over:
                until = max(control.stop_at or began + GRACE_SECONDS, began + _LAST_SECONDS)
                if (seconds := until - time.monotonic()) <= 0:
                    return
                yield Wait(seconds)

    def _replay(self) -> Needs[bool]:
        """Bring the flows back to where they were. Gives False if the run was stopped first."""
        functions, control, scheduler = self._functions, self._control, self._scheduler
        if not functions.to_begin:
            return True
        if not (yield from functions.replay(lambda: control.stop_at is not None)):
            return False
        unended = [node for node in scheduler.nodes.values() if node.end is None]
        yield from self._put_in_order(unended)
        if not unended and self._journal.staged and functions.busy_for():
            # The function's first call then shares the run's first commit.
            yield Wait(_CHECK_SECONDS)
        return True

    def _wake(self, news: list[Record]) -> Needs[bool]:
        self._idle = None
        for record in news:
            self._hear(record)
        self._check_holds()
        self._scheduler.look_again()
        if self._functions.running:
            self._scheduler.time_passed(self._clock.now_ms())
            yield from self._put_in_order(self._scheduler.agenda)
        return True

    def _put_in_order(self, nodes: Iterable[Node]) -> Needs[None]:
        """What came while the run rested ends in the order in which it came, so a race is fair."""
        scheduler = self._scheduler
        came = {node: node.came_ms() for node in nodes if node.end is None}
        requests = (node.state.request for node in came if node.state.request)
        now_ms = self._clock.now_ms()
        if expired := [
            request["id"] for request in requests if decisions.has_expired(request, now_ms)
        ]:
            scheduler.to_close += [(id, "expire") for id in expired]
            self._close_requests()
            yield from self._commit([], None)
        scheduler.sort_agenda(lambda node: came.get(node, math.inf))

    def _look_for_news(self) -> None:
        self._control.has_news = False
        self._journal.look_for_news()
        self._check_holds()

    def _wait_for_checks(self) -> Needs[None]:
        until = time.monotonic() + _CHECK_SECONDS
        while self._attempts.checking and (seconds := until - time.monotonic()) > 0:
            yield Wait(seconds, self._journal)
            self._control.mailbox.read()
        self._attempts.checking.clear()

    def _turn(self) -> Needs[bool]:
        """One commit at most. Gives whether there will be another turn."""
        run, journal, attempts, control = self._run, self._journal, self._attempts, self._control
        if attempts.timed:
            attempts.enforce_timeouts()
        if self._scheduler.held and time.monotonic() > self._holds_checked_at + driver.POLL_SECONDS:
            self._check_holds()
        if queue.is_overdue(journal):
            yield from self._cancel_overdue()
        is_cancelled = run.is_cancelled
        if (is_cancelled or attempts.interrupt) and control.stop_at is None:
            control.wind_down()
        if control.stop_at is not None:
            self._wind_down(is_cancelled, is_over=time.monotonic() >= control.stop_at)
        attempts.spending.stage(at_once=not attempts.running)
        if not is_cancelled and self._budget.end_if_rejected():
            return not (yield from self._end_rejected())
        if not is_cancelled:
            starts = self._starter.advance(self._clock.now_ms(), control.stop_at is None)
            # A flow that is still on its way to a call keeps its place in line.
            if control.stop_at is None and (starts or not self._functions.busy_for()):
                self._quotas.end_turn()
            if starts:
                yield from self._commit(starts, None)
                return True
        idle = None if is_cancelled else self._idle_status()
        is_idle = idle is not None and idle == self._idle and not journal.staged
        is_owed = journal.owes_summary or self._owes_chunks() or journal.progress.is_due
        if journal.staged or journal.has_news or is_owed or (idle and not is_idle):
            is_idle = yield from self._commit([], idle)
        if is_idle and not (self._settings.wait and (run.status == "waiting" or run.is_undoing)):
            return False
        has_leftovers = bool(journal.staged) or run.is_cancelled != is_cancelled
        return control.stop_at is None or bool(attempts.running) or has_leftovers

    def _cancel_overdue(self) -> Needs[None]:
        """The cancel must find the run as it stands here, and not ended."""
        if self._run.status == "failed":
            self._journal.mark_running()
        if self._journal.staged:
            yield from self._commit([], None)
        queue.cancel_overdue(self._journal)
        yield from self._commit([], None)

    def _owes_chunks(self) -> bool:
        journal = self._journal
        if not (journal.chunks or journal.logs):
            return False
        return not self._attempts.running or time.monotonic() >= journal.chunks_due_at

    def _end_rejected(self) -> Needs[bool]:
        """Gives whether it has ended: its other requests are closed first."""
        is_closing = self._scheduler.to_close
        idle = None if is_closing else self.root.idle_as(RunStatus.REJECTED, None, ())
        return (yield from self._commit([], idle))

    def _wind_down(self, is_cancelled: bool, is_over: bool) -> None:
        attempts = self._attempts
        if is_over or is_cancelled or self._control.spares_only_once:
            attempts.stop(spare_once=not is_over)
        if is_cancelled:
            for attempt in attempts.running.values():
                attempt.warn()
            end_tasks(self._journal, spare=attempts.running)

    def _idle_status(self) -> IdleStatus | None:
        scheduler = self._scheduler
        if scheduler.slots.in_use or scheduler.to_close:
            return None
        if (quotas := self._quotas.to_rest_under()) is None or self._functions.busy_for():
            return None
        due_ms = scheduler.next_due()
        if scheduler.has_work_ahead:
            seconds = 0 if due_ms is None else (due_ms - self._clock.now_ms()) / 1000
            if seconds <= self._settings.patience:
                return None
        if self._budget.withdraw_if_unneeded():
            return None
        status = self.root.final_status()
        is_waiting = status is RunStatus.WAITING
        wake_ms = self._by_deadline(due_ms) if is_waiting else None
        idle = self.root.idle_as(status, wake_ms, (*scheduler.held, *quotas))
        if idle.status is RunStatus.FAILED and (acted_on := failures_acted_on(scheduler)):
            return idle._replace(told={**idle.told, "acted_on": acted_on})
        return idle

    def _by_deadline(self, due_ms: int | None) -> int | None:
        return self._run.terms.by_deadline(due_ms) if queue.has_deadline(self._run) else due_ms

    def _commit(self, starts: list[Start], idle: IdleStatus | None) -> Needs[bool]:
        """Gives whether the run is idle."""
        journal, attempts = self._journal, self._attempts
        once = [start for start in starts if "process" in start.entry.change]
        for start in once:
            attempts.once.place(start)
        yield (turn := journal.turn([start.entry for start in starts], idle))
        journal.stored(turn)
        attempts.once.committed()
        self._idle = idle if turn.is_idle else None
        for record in turn.news:
            self._hear(record)
        unheard, journal.unheard = journal.unheard, []
        if is_heard := bool(unheard) and self._observers.is_listening:
            yield from self._observers.announce(self._run, unheard)
        # The observers may have taken long enough for a cancel to come, or a lease to lapse.
        if once and is_heard and not journal.may_still_start():
            attempts.once.forget_unlaunched()
            yield from self._commit([], None)
            for start, verdict in zip(starts, turn.verdicts, strict=False):
                if verdict.ok:
                    start.node.record(changes.withdrawn(start.node.state))
            return False
        for start, verdict in zip(starts, turn.verdicts, strict=False):
            if verdict.ok:
                self._scheduler.slots.started(start.node, start.node.state.started_ms)
                attempts.launch(start)
            else:
                start_refused(start, verdict)
        attempts.once.forget_unlaunched()
        while attempts.to_offer:
            cache.offer(journal, *attempts.to_offer.popitem())
        if idle is not None and not turn.is_idle:
            self._check_holds()
        elif (
            is_heard and (self._run.waiting or self._run.budget.request) and journal.look_for_news()
        ):
            # An observer has just answered.
            self._idle = None
        return self._idle is not None

    def _hear(self, record: Record) -> None:
        if (task := self._run.subject_of(record)) is not None:
            if (node := self._scheduler.nodes.get(task.id)) is not None:
                self._scheduler.look_at(node)
        elif record.kind == names.RUN_BUDGET:
            self._budget.request_closed()
        elif record.kind.startswith(names.EVENT):
            self._scheduler.event_arrived(record.payload["name"])

    def _check_holds(self) -> None:
        if self._scheduler.held:
            self._holds_checked_at = time.monotonic()
            records = self._journal.kernel.constraints_in_force(self._run.run_id)
            self._scheduler.holds_changed({record.id for record in records})

    def _close_requests(self) -> None:
        while to_close := self._scheduler.to_close:
            id, action = to_close.pop()
            if action == "remind":
                decisions.remind(self._journal.store, id)
            else:
                decisions.close(self._journal.store, id, action)
            self._journal.has_news = True

    def _seconds_to_wait(self) -> float:
        scheduler, journal, stop_at = self._scheduler, self._journal, self._control.stop_at
        if scheduler.has_agenda or journal.has_news or journal.staged:
            return 0
        if stop_at is None and self._run.is_cancelled:
            return 0
        # While tasks run, their ends bring the next turn.
        busy_for = math.inf if self._attempts.running else self._functions.busy_for()
        is_idle = not (busy_for or self._quotas.waiting)
        if is_idle and self._idle is None and not scheduler.has_work_ahead:
            return 0
        seconds = self._attempts.seconds_to_timeout() if self._attempts.timed else math.inf
        store_at = min(
            journal.chunks_due_at, journal.progress.due_at, self._attempts.spending.due_at
        )
        seconds = min(seconds, busy_for or math.inf, store_at - time.monotonic())
        due_ms = self._by_deadline(scheduler.next_due())
        # Nothing announces a free place, a lifted hold or a change of the store's clock.
        if scheduler.held or self._quotas.waiting or journal.keeps_summary or due_ms is not None:
            seconds = min(seconds, driver.POLL_SECONDS)
        if stop_at is not None:
            return min(seconds, stop_at - time.monotonic())
        if due_ms is not None:
            to_due = (due_ms - self._clock.now_ms()) / 1000
            return min(seconds, self._clock.idle_until(due_ms) if is_idle else to_due)
        return seconds

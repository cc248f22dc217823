"""A run's share of the quotas. A place in a quota is a claim, so it ends with its process.

A worker's run that finds no place joins the quota's line, and leaves free places to those ahead.
"""

from __future__ import annotations

import logging
import random
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from agentic.intervention.quotas import Quota, quotas_among
from agentic.journal import names
from agentic.journal.writer import Journal
from agentic.stores import Claim
from agentic.stores.borrowing import keep_open

if TYPE_CHECKING:
    from agentic.engine.start import Start
    from agentic.engine.steps.task import TaskStep
    from agentic.executors.execution import Execution

# A call that hangs for ever must not close its quota for ever.
PLACE_SECONDS = 60.0

# Our own, so that a user's `random.seed` gives the same numbers with or without quotas.
_random = random.Random()

logger = logging.getLogger("agentic")

# The first runs in a quota's line that a worker can drive: one more than it has places.
Line = Callable[[Quota], list[str]]


class QuotaPlaces:
    def __init__(self, journal: Journal, line: Line | None) -> None:
        self._journal = journal
        self._store = journal.store
        self._line = line
        self._held: dict[TaskStep, dict[str, Claim]] = {}
        self.waiting: dict[str, deque[TaskStep]] = {}
        # What this turn has found out.
        self._limits: dict[str, Quota] | None = None
        self._full: set[str] = set()
        # How many more places it may take, where others are in line; and where it has taken one.
        self._shares: dict[str, int | None] = {}
        self._served: set[str] = set()

    def begin_turn(self) -> None:
        """Give back the places of tasks that have ended, and let one task for each tag try."""
        if self._limits is None and not (self._held or self.waiting):
            return
        self._limits, self._full, self._shares = None, set(), {}
        self.release([node for node in self._held if not node.is_running])
        for tag in list(self.waiting):
            self._call_next(tag)

    def end_turn(self) -> None:
        """Stand in the lines of the quotas that it waits for: last, where it has had its turn."""
        if not (stood := self._journal.state.quotas) and not self.waiting:
            self._served.clear()
            return
        tags, served, self._served = sorted(self.waiting), self._served, set()
        left = [tag for tag in stood if tag not in tags or tag in served]
        if left or tags != stood:
            self._journal.mark_running()
            self._journal.stage_for_run(names.RUN_QUOTAS, {"tags": tags, "left": left})

    def to_rest_under(self) -> list[str] | None:
        """The records of the quotas that it waits for. None if it must stay, and keep trying."""
        if self.waiting and (self._line is None or not self._full.issuperset(self.waiting)):
            return None
        return [
            quota.record_id for tag, quota in (self._limits or {}).items() if tag in self.waiting
        ]

    def release(self, nodes: Iterable[TaskStep] | None = None) -> None:
        """A function that has outlived its attempt keeps its places for now."""
        for node in list(self._held) if nodes is None else nodes:
            claims = [*self._held.pop(node).values()]
            call, node.last_call = node.last_call, None
            if claims and call is not None and not call.is_over:
                logger.warning("Task %r still runs, so it keeps its place in a quota", node.id)
                self._release_after(call, claims)
            elif claims:
                self._store.release_many(claims)

    def _release_after(self, call: Execution, claims: list[Claim]) -> None:
        store, let_go, first = self._store, keep_open(self._store), threading.Lock()

        def release() -> None:
            if first.acquire(blocking=False):
                timer.cancel()
                store.release_many(claims)
                let_go()

        timer = threading.Timer(PLACE_SECONDS, release)
        timer.daemon = True
        timer.start()
        call.then(release)

    def may_have_place(self, start: Start) -> bool:
        """Spares a task the other checks if one of its quotas was found full in this turn."""
        declared = start.node.declared if self._full and start.has_slot else None
        return declared is None or not self._must_wait(start.node, declared.options.tags)

    def _must_wait(self, node: TaskStep, tags: tuple[str, ...]) -> bool:
        if (full := next((tag for tag in tags if tag in self._full), None)) is not None:
            node.is_queued = True
            self.waiting.setdefault(full, deque()).append(node)
        return full is not None

    def take_place(self, start: Start) -> bool:
        """In each of its quotas or in none, so that two tasks never wait for each other."""
        node, tags = start.node, start.definition.options.tags
        if not tags or start.hit is not None:
            return True
        if self._limits is None:
            self._limits = quotas_among(self._journal.kernel.constraints_in_force())
        self._held[node] = {}
        limited = sorted(self._limits.keys() & tags)
        # One line is enough, or tasks with two quotas could give way to each other for ever.
        in_turn = [tag for tag in limited if tag in self._journal.state.quotas] or limited
        for tag in limited:
            quota = self._limits[tag]
            if (tag in in_turn and not self._has_share(quota)) or not self._take(node, quota):
                self._full.add(tag)
                self.release([node])
                return not self._must_wait(node, tags)
        for tag in tags:
            if share := self._shares.get(tag):
                self._shares[tag] = share - 1
                self._served.add(tag)
            self._call_next(tag)
        return True

    def _has_share(self, quota: Quota) -> bool:
        if self._line is None:
            return True
        if quota.tag not in self._shares:
            line, run_id, share = self._line(quota), self._journal.state.run_id, None
            if others := len(line) - (run_id in line):
                free = quota.count_free(self._store)
                share = max(free - others, run_id in line[:free])
            self._shares[quota.tag] = share
        return self._shares[quota.tag] != 0

    def _take(self, node: TaskStep, quota: Quota) -> bool:
        first = _random.randrange(quota.at_most)
        for name in map(quota.place, range(first, first + quota.at_most)):
            is_ours = any(name in claims for claims in self._held.values())
            if not is_ours and (claim := self._store.claim(name)) is not None:
                self._held[node][name] = claim
                return True
        return False

    def _call_next(self, tag: str) -> None:
        if line := self.waiting.get(tag):
            node = line.popleft()
            node.is_queued = False
            node.scheduler.look_at(node)
            if not line:
                del self.waiting[tag]

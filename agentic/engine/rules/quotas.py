"""A run's share of the quotas. A place in a quota is a claim, so it ends with its process."""

from __future__ import annotations

import logging
import random
import threading
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from agentic.intervention.quotas import Quotas
from agentic.stores import Claim, StoreProtocol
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


class QuotaPlaces:
    def __init__(self, store: StoreProtocol) -> None:
        self._store = store
        self._held: dict[TaskStep, dict[str, Claim]] = {}
        self.waiting: dict[str, deque[TaskStep]] = {}
        # What this turn has found out.
        self._limits: dict[str, int] | None = None
        self._full: set[str] = set()

    def begin_turn(self) -> None:
        """Give back the places of tasks that have ended, and let one task for each tag try."""
        if self._limits is None and not (self._held or self.waiting):
            return
        self._limits, self._full = None, set()
        self.release([node for node in self._held if not node.is_running])
        for tag in list(self.waiting):
            self._call_next(tag)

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
            self._limits = Quotas(self._store).list()
        self._held[node] = {}
        for tag in sorted(self._limits.keys() & tags):
            if not self._take(node, tag, self._limits[tag]):
                self._full.add(tag)
                self.release([node])
                return not self._must_wait(node, tags)
        for tag in tags:
            self._call_next(tag)
        return True

    def _take(self, node: TaskStep, tag: str, at_most: int) -> bool:
        first = _random.randrange(at_most)
        for n in range(first, first + at_most):
            # With a line break, no run can have this name.
            name = f"quota {n % at_most}\n{tag}"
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

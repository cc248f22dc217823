"""A run's share of the quotas. A place in a quota is a claim, so it ends with its process."""

from __future__ import annotations

import logging
import random
from collections import deque
from collections.abc import Iterable
from functools import partial

from agentic.engine.node import Node
from agentic.engine.rules.once import keep_places
from agentic.intervention.quotas import Quotas
from agentic.stores import Claim, StoreProtocol

# Our own, so that a user's `random.seed` gives the same numbers with or without quotas.
_random = random.Random()

logger = logging.getLogger("agentic")


class Permits:
    def __init__(self, store: StoreProtocol, agenda: deque[Node]) -> None:
        self._store = store
        self._agenda = agenda
        self._held: dict[Node, dict[str, Claim]] = {}
        self.waiting: dict[str, deque[Node]] = {}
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

    def release(self, nodes: Iterable[Node] | None = None) -> None:
        """A function that has outlived its attempt keeps its places for now."""
        for node in list(self._held) if nodes is None else nodes:
            claims = self._held.pop(node).values()
            if claims and (kept := keep_places(node)) is not None:
                logger.warning("Task %r still runs, so it keeps its place in a quota", node.id)
                kept.add_done_callback(partial(_release, claims))
            else:
                _release(claims)

    def must_wait(self, node: Node, tags: tuple[str, ...]) -> bool:
        """Queue the node if one of its quotas was found full in this turn."""
        if (full := next((tag for tag in tags if tag in self._full), None)) is not None:
            node.is_queued = True
            self.waiting.setdefault(full, deque()).append(node)
        return full is not None

    def take(self, node: Node, tags: tuple[str, ...]) -> bool:
        """A place in each of its quotas or in none, so that two tasks never wait for each other."""
        if self._limits is None:
            self._limits = Quotas(self._store).list()
        self._held[node] = {}
        for tag in sorted(self._limits.keys() & tags):
            if not self._take_place(node, tag, self._limits[tag]):
                self._full.add(tag)
                self.release([node])
                return not self.must_wait(node, tags)
        for tag in tags:
            self._call_next(tag)
        return True

    def _take_place(self, node: Node, tag: str, at_most: int) -> bool:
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
            self._agenda.append(node)
            if not line:
                del self.waiting[tag]


def _release(claims: Iterable[Claim], *_: object) -> None:
    for claim in claims:
        claim.release()

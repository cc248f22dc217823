"""Which ready task starts next, under the run's limit and each step's. Pure: time is passed in."""

from __future__ import annotations

import math
from collections import deque
from heapq import heappop, heappush
from itertools import count

from agentic.engine.node import Node
from agentic.journal.names import step_path
from agentic.tasks.options import PRIORITIES, Options

_Ticket = tuple[int, int, Node]
_RANKS = {priority: rank for rank, priority in enumerate(PRIORITIES)}


class _Lane:
    """The tasks of one step that has `concurrency` or `rate`."""

    def __init__(self, options: Options) -> None:
        self.free = options.concurrency or math.inf
        self.spacing_ms = 1000 / options.rate if options.rate else 0.0
        self.opens_ms = 0.0
        self.parked: deque[_Ticket] = deque()

    def started(self, started_ms: int) -> None:
        self.opens_ms = max(self.opens_ms, started_ms + self.spacing_ms)

    def is_open(self, now_ms: int) -> bool:
        return self.free > 0 and self.opens_ms < now_ms + 1


class Slots:
    def __init__(self, limit: int) -> None:
        self._limit = self._free = limit
        self._ready: list[_Ticket] = []
        self._lanes: dict[tuple[str, int], _Lane] = {}
        self._stalled: dict[_Lane, None] = {}
        self._arrivals = count()

    @property
    def in_use(self) -> int:
        return self._limit - self._free

    @property
    def has_queued(self) -> bool:
        return bool(self._ready or self._stalled)

    def _lane(self, node: Node, options: Options) -> _Lane:
        # One `choose` step has a lane for each task that it can pick.
        key = step_path(node.id), id(options)
        return self._lanes.get(key) or self._lanes.setdefault(key, _Lane(options))

    def enqueue(self, node: Node, options: Options, *, is_limited: bool = True) -> None:
        node.is_queued = True
        has_lane = is_limited and (options.concurrency or options.rate)
        node.lane = self._lane(node, options) if has_lane else None
        heappush(self._ready, (_RANKS[options.priority], next(self._arrivals), node))

    def take(self, now_ms: int) -> Node | None:
        """The next task that has room to start. It holds no slot until `occupy`."""
        while self._free > 0 and (self._ready or self._stalled):
            lane = self._first_open_lane(now_ms) if self._stalled else None
            if lane is not None and (not self._ready or lane.parked[0] < self._ready[0]):
                ticket = lane.parked.popleft()
                if not lane.parked:
                    del self._stalled[lane]
            elif self._ready:
                ticket = heappop(self._ready)
                if (lane := ticket[2].lane) is not None and not lane.is_open(now_ms):
                    lane.parked.append(ticket)
                    self._stalled[lane] = None
                    continue
            else:
                break
            ticket[2].is_queued = False
            return ticket[2]
        return None

    def _first_open_lane(self, now_ms: int) -> _Lane | None:
        open_lanes = (lane for lane in self._stalled if lane.is_open(now_ms))
        return min(open_lanes, key=lambda lane: lane.parked[0], default=None)

    def occupy(self, node: Node, now_ms: int) -> None:
        node.is_running = True
        self._free -= 1
        if (lane := node.lane) is not None:
            lane.free -= 1
            lane.opens_ms = max(lane.opens_ms, now_ms) + lane.spacing_ms

    def started(self, node: Node, started_ms: int) -> None:
        """The stored start may be later than the slot was given; the rate counts from it."""
        if node.lane is not None:
            node.lane.started(started_ms)

    def release(self, node: Node) -> None:
        node.is_running = False
        self._free += 1
        if node.lane is not None:
            node.lane.free += 1

    def recall_start(self, node: Node, options: Options, started_ms: int) -> None:
        """Keep to a step's rate across a restart."""
        if options.rate:
            self._lane(node, options).started(started_ms)

    def next_opening(self) -> int | None:
        """When a step's rate next lets a queued task start."""
        if not (self._stalled and self._free > 0):
            return None
        return min((int(lane.opens_ms) for lane in self._stalled if lane.free > 0), default=None)

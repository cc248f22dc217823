"""The scheduler alone, on random graphs, with its invariants checked after every event."""

import random
from types import SimpleNamespace

import pytest

from agentic.engine.node import End
from agentic.engine.scheduler import Scheduler
from agentic.plans.step import Edge
from agentic.tasks.options import Options


class Stub(SimpleNamespace):
    __hash__, __eq__ = object.__hash__, object.__eq__


def graph(chance, scheduler):
    root = Stub(members=[], unended=0, end=None, member_ended=lambda member: False)
    for n in range(chance.randint(1, 25)):
        needs = chance.sample(root.members, min(n, chance.randint(0, 3)))
        node = Stub(id=f"n{n}", parent=root, needs=needs, dependents=[], unmet=len(needs))
        vars(node).update(end=None, due_ms=None, is_queued=False, is_running=False, members=None)
        for need in needs:
            need.dependents.append((node, Edge.REQUIRED))
        scheduler.add(node)
        if not needs:
            scheduler.look_at(node)
    return root


@pytest.mark.parametrize("seed", range(30))
def test_a_node_is_named_once_it_is_ready_and_no_limit_is_passed(seed):
    chance = random.Random(seed)
    scheduler, running, undone = Scheduler(limit := chance.randint(1, 4)), [], 0
    root, slots = graph(chance, scheduler), scheduler.slots
    while root.unended:
        while node := scheduler.next_to_look_at():
            if node.end is None and not (node.unmet or node.is_queued or node.is_running):
                slots.enqueue(node, Options())
        while node := slots.take(0):
            slots.occupy(node, 0)
            running.append(node)
        assert 0 < len(running) == slots.in_use <= limit
        slots.release(node := running.pop(chance.randrange(len(running))))
        scheduler.settle(node, End.COMPLETED)
        if undone < 5 and chance.random() < 0.2:
            undone += len(scheduler.unsettle(node))
        assert root.unended == sum(node.end is None for node in root.members)
        for node in root.members:
            assert node.unmet == sum(need.end is None for need in node.needs)
    assert scheduler.final_status(root) == "completed"

"""A store that lets something happen at an exact moment, and a look at what a run asks."""

from contextlib import contextmanager

from agentic.stores import MemoryStore


class Interleaved(MemoryStore):
    """Calls `before_turn` once, just before a driver's next transaction."""

    before_turn = None

    @contextmanager
    def transaction(self, trace_id, claim=None):
        if claim is not None and (act := self.before_turn) is not None:
            self.before_turn = None
            act()
        with super().transaction(trace_id, claim):
            yield


def asked(result):
    return [(request.task_id, request.kind) for request in result.requests]

"""A store that lets something happen at an exact moment, and other things these tests share."""

import threading
from contextlib import contextmanager

from click.testing import CliRunner

from agentic import HumanInterventionPortal, RunWorker
from agentic.cli import main
from agentic.stores import MemoryStore


class Interleaved(MemoryStore):
    """Calls each hook that is set once, at the next such moment.

    A turn is a transaction under a claim. A write is any other, such as a person's decision.
    """

    before_turn = after_turn = before_write = after_write = before_claim = None
    last_claim = None

    def _fire(self, hook):
        if (act := getattr(self, hook)) is not None:
            setattr(self, hook, None)
            act()

    def claim(self, run_id):
        self._fire("before_claim")
        claim = super().claim(run_id)
        self.last_claim = claim or self.last_claim
        return claim

    @contextmanager
    def transaction(self, trace_id, claim=None):
        kind = None if self.in_transaction else "turn" if claim else "write"
        if kind:
            self._fire(f"before_{kind}")
        with super().transaction(trace_id, claim):
            yield
        if kind:
            self._fire(f"after_{kind}")


class Hanging:
    """A function that goes on until the test ends it."""

    def __init__(self, store):
        self._store, self._calls = store, []

    def call(self):
        self._calls.append(may_end := threading.Event())
        number = len(self._calls)
        may_end.wait(30)
        return f"receipt {number}"

    def end(self, number=1):
        """Let that call return, and wait until the store has been told."""
        is_told = threading.Event()
        self._store.after_write = is_told.set
        self._calls[number - 1].set()
        assert is_told.wait(30)


def asked(result):
    return [(request.task_id, request.kind) for request in result.requests]


def approve_all(result, store=None):
    assert result.requests
    for request in result.requests:
        HumanInterventionPortal(store).approve(request.id)


def run_to_back_off(plan, store):
    """Run "r", approving what it asks. Unlike `run`, a worker leaves at a long back-off."""
    plan.submit(run_id="r", store=store)
    portal, worker = HumanInterventionPortal(store), RunWorker(plan, store)
    worker.run_until_idle()
    for request in portal.pending():
        portal.approve(request.id)
        worker.run_until_idle()


def command(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == code, result.output
    return result.output


def raising(error):
    def fn(**parameters):
        raise error

    return fn

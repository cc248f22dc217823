"""Stores that fail on cue, and checks that hold for every run."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from agentic import Kernel, Runs, StoreError
from agentic.stores import MemoryStore, SqliteStore
from agentic.tasks.status import TRANSITIONS


class Injected(StoreError):
    pass


class Faults:
    """Counts each write, and the moments before and after each commit. Fails at `fail_at`."""

    fail_at = None
    points = 0
    _local = None

    def arm(self, n):
        self.fail_at, self.points = n, 0

    def _point(self):
        self.points += 1
        if self.points == self.fail_at:
            raise Injected(f"fault {self.points}")

    @contextmanager
    def transaction(self, trace_id, claim=None):
        self._local = self._local or threading.local()
        depth = self._local.depth = getattr(self._local, "depth", 0) + 1
        try:
            with super().transaction(trace_id, claim):
                yield
                if depth == 1:
                    self._point()
        finally:
            self._local.depth -= 1
        if depth == 1:
            self._point()

    def extend(self, tail):
        self._point()
        super().extend(tail)

    def put_run(self, row):
        self._point()
        super().put_run(row)

    def put_request(self, row):
        self._point()
        super().put_request(row)


class FaultyMemory(Faults, MemoryStore):
    pass


@cache
def _empty_store():
    with TemporaryDirectory() as folder:
        SqliteStore(path := Path(folder, "empty.db")).close()
        return path.read_bytes()


class FaultySqlite(Faults, SqliteStore):
    def __init__(self, path, **options):
        # Setting up a store for each of the faults would take a fifth of the time.
        if not path.exists():
            path.write_bytes(_empty_store())
        super().__init__(path, **options)


class Inline(ThreadPoolExecutor):
    """Runs each task as it is launched, which makes a run repeatable."""

    def submit(self, fn, /, *args, **kwargs):
        future = Future()
        future.set_result(fn(*args, **kwargs))
        return future


def assert_sound(store, run_id):
    """The chain is whole, the events are a legal path, and the indexes agree with the records."""
    runs, now = Runs(store), {}
    assert Kernel(store=store).verify(run_id).ok
    for event in runs.events(run_id):
        if event.type == "status_change":
            old, new = event.data["old"], event.data["new"]
            assert old == now.get(event.task_id, "pending"), event
            assert new in TRANSITIONS[old], event
            now[event.task_id] = new
    result = runs.get(run_id)
    assert store.get_run(run_id).status == result.status
    assert {row.id for row in store.open_requests(run_id)} == {r.id for r in result.requests}

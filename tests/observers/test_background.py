import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentic import Background, PlanError, Task, VerificationHub, each
from agentic.stores import MemoryStore
from agentic.testing import Recorder
from tests.support import Log, echo, inc, single, statuses


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name == "agentic-observer"]


class Gated(Log):
    """Hears nothing until the run has completed."""

    def __init__(self):
        self.gate, self.seen = threading.Event(), []

    def run_changed(self, run, old, new):
        self.gate.wait(30)
        self.seen.append((new, statuses(run)))

    def update(self, event_type, task, *args):
        self.seen.append((event_type, task.status))

    def opener(self, event_type, task, *args):
        if task.status == "completed":
            self.gate.set()


def test_a_late_observer_sees_the_state_at_each_event_even_of_a_handmade_task():
    late, inline = Gated(), Gated()
    inline.gate.set()
    Task("t", inc, {"n": 1}).perform(observers=[Background(late), inline, late.opener])
    assert late.seen == inline.seen
    assert late.seen[0] == ("running", {"t": "in_progress"})
    assert not our_threads()


def test_concurrent_runs_share_one_and_it_can_be_used_again():
    late, inline, store = Recorder(), Recorder(), MemoryStore()
    background, plan = Background(late, queue=2), single(echo, value=each(range(10)))

    def heard(recorder, id):
        return [(e.type, e.task.id, e.args) for e in list(recorder.events) if e.task.run_id == id]

    def run(id):
        plan.run(run_id=id, store=store, observers=[background, inline])
        assert heard(late, id) == heard(inline, id)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, map(str, range(12))))
    assert (len(late.events), background.dropped, our_threads()) == (360, 0, [])


def test_drop_counts_what_did_not_fit():
    late = Gated()
    background = Background(late, queue=1, overflow="drop")
    single(inc, n=1).run(observers=[background, late.opener])
    assert background.dropped >= 2
    assert background.dropped + len(late.seen) == 5


def test_an_async_observers_errors_are_logged_and_it_hears_the_rest(caplog):
    loops = []

    async def observer(event_type, task, *args):
        loops.append(asyncio.get_running_loop())
        raise RuntimeError("broken observer")

    assert single(inc, n=1).run(observers=[Background(observer)]).status == "completed"
    assert (len(loops), len(set(loops)), len(caplog.records)) == (3, 1, 3)
    assert "broken observer" in caplog.text


@pytest.mark.parametrize(
    "arguments", [(print, 0), (print, 5, "spill"), (Log,), (3,), (VerificationHub(bool),)]
)
def test_bad_arguments(arguments):
    with pytest.raises(PlanError):
        Background(*arguments)

"""What a run gives back can cross to another process, as from a pool or a job queue."""

import pickle
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from agentic import Plan, RunFailed, Runs, Task, each, secret, task
from tests.support import boom, inc, single


def copied(value):
    return pickle.loads(pickle.dumps(value))


def facts(task):
    return task.id, task.run_id, task.status, task.input, task.output, task.failure, task.updated_at


def test_a_result_with_its_tasks_and_requests(monkeypatch):
    monkeypatch.setenv("TOKEN", "t0ken")

    def when(n: int, key: str) -> datetime:
        """Local, so pickle could not send it."""
        return datetime(2030, 1, n, tzinfo=ZoneInfo("Europe/Paris"))

    plan, seen = Plan("p"), []
    dates = plan.add("when", when, n=each([1, 2]), key=secret("TOKEN"))
    plan.add("ask", task(lambda dates: 1, approval=True), dates=dates.output)
    live = plan.run(observers=[lambda event, task, *_: seen.append(copied(task))])
    for result in [live, Runs().get(live.run_id), *Runs().list()]:
        copy = copied(result)
        assert (copy.status, copy.outputs) == ("waiting", result.outputs)
        assert copy.requests == result.requests == copied(result.requests)
        for id, shown in result.tasks.items():
            assert facts(copy.tasks[id]) == facts(shown) == facts(copied(shown))
    assert {task.description for task in seen} == {when.__doc__, ""}
    assert b"t0ken" not in pickle.dumps(live)


def test_a_failed_run():
    with pytest.raises(RunFailed) as raised:
        single(boom).run()
    copy = copied(raised.value)
    assert str(copy) == str(raised.value) and copy.result.tasks["t"].failure.message == "boom"


def test_a_task_made_by_hand_before_and_after_it_runs():
    task = copied(Task("t", inc, {"n": 1}, retries=2))
    task.add_observer(lambda *_: None)
    assert task.perform() == 2
    assert facts(copied(task)) == facts(task)

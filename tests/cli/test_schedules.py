import json
from datetime import UTC, datetime, timedelta

import pytest

from agentic import Runs, RunWorker
from agentic.cli.targets import load_plan
from agentic.stores import SqliteStore
from agentic.testing import VirtualClock

JOBS = """
from agentic import flow

@flow
def nightly(day: int) -> int:
    return day

def inputs(due):
    if due.day == 13:
        raise ValueError("unlucky \\x1b[2J")
    return {"day": due.day}

nightly.schedule("30 2 * * *", tz="Europe/Paris", inputs=inputs)
"""


@pytest.fixture(autouse=True)
def jobs(project):
    (project / "jobs.py").write_text(JOBS)


def test_listing_pausing_and_resuming(cli, store_path):
    assert "no schedules" in cli("schedules").output
    clock = VirtualClock(datetime(2020, 1, 10, 12, tzinfo=UTC))
    with SqliteStore(store_path, clock=clock) as store:
        RunWorker([load_plan("jobs.py")], store).run_until_idle()
        clock.advance(timedelta(days=3))
        RunWorker([load_plan("jobs.py")], store).run_until_idle()
    listing = cli("schedules").output
    assert "due since 2020-01-14 02:30 CET, but no live worker has its plan" in listing
    assert "Skipped 2 times, 2020-01-11 02:30 CET to 2020-01-12 02:30 CET: missed" in listing
    assert "ValueError: unlucky \\x1b[2J" in listing

    paused = cli("schedules", "pause", "nightly", "--by", "on-call", "--note", "moving").output
    assert "is paused by on-call: moving" in paused
    cli("worker", "jobs.py", "--until-idle")
    [found] = json.loads(cli("schedules", "--json").output)
    assert (found["status"], found["last"]) == ("paused", None)
    assert found["skipped"][0]["first"] == "2020-01-11T02:30:00+01:00"
    assert "will catch up" in cli("schedules", "resume", "nightly").output
    cli("worker", "jobs.py", "--until-idle")
    shown = cli("schedules", "show", "nightly").output
    assert "is active" in shown and shown.count("Next: ") == 5

    assert "did you mean 'nightly'" in cli("schedules", "pause", "nighty", code=2).output
    assert "name the schedule" in cli("schedules", "pause", code=2).output
    cli("schedules", "remove", "nightly")
    assert cli("schedules", "--json").output == "[]\n"


def test_backfill(cli):
    def backfill(start, end, *more, code=0):
        return cli("backfill", "jobs.py", "--from", start, "--to", end, *more, code=code).output

    assert "Would submit 2 runs" in backfill("2020-03-28", "2020-03-29", "--dry-run")
    assert Runs().list() == []
    done = json.loads(backfill("2020-03-28T02:30", "2020-03-29T01:00Z", "--json"))
    assert done["submitted"] == ["nightly@2020-03-28T01:30Z", "nightly@2020-03-29T01:00Z"]
    assert "Submitted 1 run, found 2" in backfill("2020-03-28", "2020-03-30")
    assert "unlucky" in backfill("2020-03-13", "2020-03-13", code=1)
    assert "is no time" in backfill("yesterday", "2020-03-13", code=2)
    assert "after 1970" in backfill("0001-01-01", "2020-03-13", code=2)
    assert "no schedule 'x'" in backfill("2020-03-13", "2020-03-13", "--name", "x", code=2)
    span = ("--from", "2020-03-13", "--to", "2020-03-13")
    assert "has no schedule" in cli("backfill", "plans.py:refund", *span, code=2).output


def test_check_prints_the_next_times_and_refuses_a_schedule_that_cannot_submit(cli, project):
    assert "Schedule nightly is next due at 20" in cli("check", "jobs.py").output
    (project / "bare.py").write_text(JOBS.replace(", inputs=inputs", ""))
    assert "cannot submit a run" in cli("check", "bare.py", code=2).output

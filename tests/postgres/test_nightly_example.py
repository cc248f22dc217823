import json
import os
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

from agentic import HumanInterventionPortal, Runs, Schedules
from tests.observers.test_webhook import hook as hook
from tests.support import python_path, run_script, until

AGENTIC = [sys.executable, "-m", "agentic"]
EXAMPLE = Path(__file__).parents[2] / "examples" / "nightly_files.py"
FIRST_SEEN = """
import os, sys
from datetime import datetime
from agentic import RunWorker
from agentic.stores.postgres import PostgresStore
from agentic.testing import VirtualClock
from nightly_files import nightly

clock = VirtualClock(datetime.fromisoformat(sys.argv[1]))
RunWorker([nightly], PostgresStore(os.environ["AGENTIC_STORE"], clock)).run_until_idle()
"""


def agentic(*arguments):
    done = run_script(AGENTIC, *map(str, arguments), "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_two_workers_catch_up_then_a_backfill_and_each_failure_is_posted(
    store, hook, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("watched.txt").write_text("blinker\nclick\nnever-installed\n")
    runs, portal = Runs(store), HumanInterventionPortal(store)
    began = datetime.now(UTC) - timedelta(days=3, hours=2)
    beside = os.environ | {"PYTHONPATH": python_path(EXAMPLE.parent)}
    seen = run_script([sys.executable, "-c", FIRST_SEEN], began.isoformat(), env=beside)
    assert seen.returncode == 0, seen.stderr

    def have_ended(at_least):
        for request in portal.pending():
            portal.approve(request.id, by="on-call")
        found = runs.list()
        return len(found) >= at_least and {r.status for r in found} <= {"completed", "failed"}

    workers = [subprocess.Popen([*AGENTIC, "worker", EXAMPLE]) for _ in range(2)]
    try:
        until(lambda: len(runs.workers()) == 2 and have_ended(3), 60)
        until(lambda: Schedules(store).get("nightly-files").status == "active")
        fired = sorted(run.run_id for run in runs.list())
        span = "--from", (began - timedelta(days=4)).date(), "--to", "2999-01-01"
        done = agentic("backfill", EXAMPLE, *span)
        assert done["present"] == fired and len(done["submitted"]) >= 3
        until(lambda: have_ended(len(fired) + len(done["submitted"])), 60)
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()

    ended = runs.list()
    for run in ended:
        [package] = run.inputs["only"]
        assert run.status == ("failed" if package == "never-installed" else "completed")
        assert run.tasks["installed-files/installed"].attempt == 1
        if run.status == "completed":
            assert package.encode() in runs.file(run.output).read()
    agentic("notify", "--runs", "--once", "--url", hook.url)
    alerts = Counter(
        body["run"]["run_id"] for _, body in hook.posts if body["event"] == "run_failed"
    )
    assert alerts == Counter(run.run_id for run in ended if run.status == "failed")
    assert len(alerts) >= 2

import runpy
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from agentic import HumanInterventionPortal, Runs
from agentic.stores import open_store
from tests.support import run_script, until

WORKER = [sys.executable, "-m", "agentic", "worker"]
PLANS = """
import pathlib, time
from agentic import Context, Plan, ask, task

def linger(name="started"):
    pathlib.Path(name).touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.01)

def pay(context: Context):
    with open("ledger", "a") as ledger:
        ledger.write(context.run_id + "\\n")
    return dict(context.resources)

pool = {"account": 7}

quick = Plan("quick")
quick.add("pay", task(once=True)(pay))
twin = Plan("quick")
twin.add("other", ask("Go?"))

slow = Plan("slow")
slow.add("pay", pay).after(slow.add("linger", linger))

class Doorway:
    # It hears this once the pause is stored, while the driver still has its claim.
    def run_changed(self, run, old, new):
        if new == "waiting":
            linger("leaving")

leaving = Plan("leaving", observers=[Doorway()])
leaving.add("pay", task(approval=True)(pay))
"""


@pytest.fixture(autouse=True)
def plans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plans.py").write_text(PLANS)
    return SimpleNamespace(**runpy.run_path("plans.py"))


@pytest.fixture
def store():
    with open_store() as opened:
        yield opened


@pytest.fixture
def spawn():
    started = []

    def start(*args):
        process = subprocess.Popen(
            [*WORKER, *args],
            stdout=subprocess.PIPE,
            text=True,
            # A suite run in the background would hand down an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(process)
        says(process, "Working on")
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def says(process, words):
    assert any(words in line for line in process.stdout)


def test_workers_share_the_queue_and_run_each_task_once(plans, store, spawn):
    for _ in range(2):
        spawn("plans.py:quick", "--resources", "plans:pool")
    ids = [plans.quick.submit(store=store) for _ in range(60)]
    until(lambda: len(store.list_runs("completed")) == 60)
    assert sorted(Path("ledger").read_text().split()) == sorted(ids)
    assert Runs(store).get(ids[0]).outputs == {"pay": {"account": 7}}


def test_a_dead_workers_run_is_taken_over_and_a_live_ones_is_not(plans, store, spawn):
    first = spawn("plans.py:slow")
    plans.slow.submit(run_id="r")
    until(Path("started").exists)
    second = spawn("plans.py:slow", "plans.py:quick")
    plans.quick.submit(run_id="later")
    says(second, "[later] Run of quick is completed")
    assert Runs(store).get("r").tasks["linger"].attempt == 1
    first.kill(), first.wait()
    Path("go").touch()
    says(second, "[r] Run of slow is completed")
    assert Runs(store).get("r").tasks["linger"].attempt == 2


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_answer_that_lands_while_the_driver_is_leaving_is_not_lost(
    plans, store, spawn, is_killed
):
    first = spawn("plans.py:leaving")
    plans.leaving.submit(run_id="r")
    until(Path("leaving").exists)
    portal = HumanInterventionPortal(store)
    portal.approve(portal.pending()[0].id)
    assert store.claim("r") is None
    if is_killed:
        spawn("plans.py:leaving")
        first.kill()
    else:
        Path("go").touch()
    until(lambda: store.get_run("r").status == "completed")
    assert Path("ledger").read_text() == "r\n"


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, -15), (signal.SIGINT, 130)])
def test_a_signal_stores_what_finishes_and_takes_its_course(plans, store, spawn, number, code):
    process = spawn("plans.py:slow")
    plans.slow.submit(run_id="r")
    until(Path("started").exists)
    process.send_signal(number)
    says(process, "Stopping")
    plans.slow.submit(run_id="late")
    Path("go").touch()
    assert process.wait(30) == code
    assert Runs(store).get("r").outputs == {"linger": None}
    assert store.get_run("late").status == "queued"


def test_a_second_signal_ends_the_wait(plans, store, spawn):
    with Path("plans.py").open("a") as source:
        source.write("import agentic.engine.turns as driver; driver.GRACE_SECONDS = 3600\n")
    process = spawn("plans.py:slow")
    plans.slow.submit(run_id="r")
    until(Path("started").exists)
    process.terminate()
    says(process, "Stopping")
    process.terminate()
    assert process.wait(30) == -15
    Path("go").touch()
    assert plans.slow.run(run_id="r").status == "completed"


def test_until_idle_fails_if_it_had_to_leave_a_run(plans, store):
    HumanInterventionPortal(store).answer(plans.twin.run(run_id="r").requests[0].id, True)
    misfit = run_script(WORKER, "plans.py:quick", "--until-idle")
    assert (misfit.returncode, misfit.stdout.count("PlanChanged")) == (1, 1)
    assert run_script(WORKER, "plans.py:twin", "--until-idle").returncode == 0
    assert store.get_run("r").status == "completed"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["plans.py:twin"], "two plans are named 'quick'"),
        (["--resources", "plans:pol"], "did you mean 'pool'"),
    ],
)
def test_bad_usage_makes_no_store(args, words, store_path):
    result = run_script(WORKER, "plans.py:quick", *args)
    assert (result.returncode, store_path.exists()) == (2, False)
    assert words in result.stderr

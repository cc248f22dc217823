"""Real processes: killed, interrupted, raced, and out of disk."""

import signal
import subprocess
import textwrap
from contextlib import contextmanager

import pytest

from agentic import HumanInterventionPortal, Runs
from tests.support import run_script, script, statuses, until

PRELUDE = """
import os, signal, sys, time
from pathlib import Path
from agentic import *

here = Path(__file__).parent
plan = Plan("p")

def note(text):
    with open(here / "ledger", "a") as ledger:
        print(text, file=ledger)

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def hold_until(name):
    note("holding")
    while not (here / name).exists():
        time.sleep(0.01)
"""
FINALE = "print(plan.run(run_id='r', check=False).status)\n"


@pytest.fixture
def program(tmp_path):
    return lambda body, finale=FINALE: script(tmp_path, PRELUDE + textwrap.dedent(body) + finale)


@pytest.fixture
def ledger(tmp_path):
    path = tmp_path / "ledger"
    return lambda: path.read_text().split() if path.exists() else []


@contextmanager
def started(command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("options", ["once=True", "approval=lambda parameters: False"])
def test_a_payment_cut_off_by_kill_is_not_repeated(program, ledger, options):
    command = program(f"""
        first = plan.add("first", lambda: note("first"))
        plan.add("pay", task(lambda: note("paid") or die(), {options})).after(first)
    """)
    assert run_script(command).returncode == -signal.SIGKILL
    assert [run_script(command).stdout for _ in range(2)] == ["waiting\n"] * 2
    portal = HumanInterventionPortal()
    (request,) = portal.pending()
    assert (request.kind, request.failure.type) == ("unknown", "CutOff")
    portal.answer(request.id, "receipt")
    assert run_script(command).stdout == "completed\n"
    assert (ledger(), Runs().get("r").outputs["pay"]) == (["first", "paid"], "receipt")


def test_a_task_that_kills_its_process_fails_after_three_starts(program, ledger):
    command = program("""
        @task(retries=2)
        def deadly(ctx: Context):
            note(f"{ctx.attempt}:{ctx.idempotency_key}")
            die()
        plan.add("t", deadly)
    """)
    assert [run_script(command).stdout for _ in range(4)] == ["", "", "", "failed\n"]
    attempts, keys = zip(*(line.split(":") for line in ledger()), strict=True)
    assert (attempts, len(set(keys))) == (("1", "2", "3"), 1)
    assert Runs().get("r").tasks["t"].failure.type == "CutOff"


def test_a_restart_does_not_reset_the_retries_and_a_cut_uses_none(program, ledger):
    command = program("""
        @task(retries=2, retry_wait=0)
        def flaky(ctx: Context):
            note(ctx.attempt)
            die() if ctx.attempt == 2 else 1 / 0
        plan.add("t", flaky)
    """)
    assert [run_script(command).stdout for _ in range(2)] == ["", "failed\n"]
    assert ledger() == ["1", "2", "3", "4"]


def test_one_process_drives_and_a_dead_ones_run_is_free_at_once(program, ledger, tmp_path):
    command = program('plan.add("t", lambda: hold_until("go"))\n')
    with started(command) as first:
        until(ledger)
        assert "RunBusy" in run_script(command).stderr
        first.kill()
        first.wait()
    (tmp_path / "go").touch()
    assert run_script(command).stdout == "completed\n"
    assert ledger() == ["holding"] * 2


ASYNC_FINALE = "import asyncio\nasyncio.run(plan.arun(run_id='r'))\nprint('went on')\n"


@pytest.mark.parametrize("finale", [FINALE, ASYNC_FINALE], ids=["run", "arun"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stores_what_finishes_and_takes_its_course(program, ledger, number, finale):
    command = program(
        f"""
        def slow(ctx: Context):
            os.kill(os.getpid(), {int(number)})
            time.sleep(0.3)
            return ctx.cancelled
        plan.add("next", lambda: note("next")).after(plan.add("slow", slow))
        """,
        finale,
    )
    ended = run_script(command)
    assert (ended.returncode, ended.stdout, ledger()) == (-number, "", [])
    stopped = Runs().get("r")
    assert (stopped.outputs, stopped.tasks["next"].status) == ({"slow": False}, "pending")
    assert (run_script(command).returncode, ledger()) == (0, ["next"])


def test_a_second_signal_ends_the_wait(program, ledger):
    command = program("""
        import agentic.engine.turns
        agentic.engine.turns.GRACE_SECONDS = 3600
        plan.add("t", task(lambda: hold_until("never"), once=True))
    """)
    with started(command) as process:
        until(ledger)
        until(lambda: process.send_signal(signal.SIGTERM) or process.poll() is not None)
    assert run_script(command).stdout == "waiting\n"


def test_ctrl_c_ends_a_back_off(program):
    command = program("""
        import tenacity
        all_but = tenacity.retry_if_not_exception_type(KeyError)
        plan.add("t", task(lambda: 1 / 0, retries=5, retry_wait=3600, retry_on=all_but))
    """)
    with started(command) as process:
        until(lambda: [run for run in Runs().list() if run.tasks["t"].status == "retrying"])
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
    assert Runs().get("r").tasks["t"].attempt == 1


@pytest.mark.parametrize("driver", ["alive", "dead"])
def test_another_process_cancels_running_waiting_and_nested_tasks(program, ledger, driver):
    command = program("""
        inner = Plan("inner")
        running = inner.add("running", lambda: hold_until("never"))
        inner.add("next", lambda: note("next")).after(running)
        plan.add("nested", inner)
        plan.add("asking", ask("Well?"))
    """)
    with started(command) as process:
        until(ledger)
        if driver == "dead":
            process.kill()
            process.wait()
        assert Runs().cancel("r").status == "cancelled"
        assert process.communicate(timeout=30)[0] == ("cancelled\n" if driver == "alive" else "")
    assert set(statuses(Runs().get("r")).values()) == {"cancelled"}
    stored = {e.task_id for e in Runs().events("r") if e.data.get("new") == "cancelled"}
    assert stored == {None, "nested/running", "nested/next", "asking"}
    assert (run_script(command).stdout, ledger()) == ("cancelled\n", ["holding"])
    assert HumanInterventionPortal().pending() == []


def test_a_full_disk_is_a_clear_error_and_the_run_resumes(program):
    # The operating system refuses the writes: no file may grow past this size.
    command = program("""
        import resource
        if sys.argv[1:]:
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
        plan.add("t", task(lambda n: str(n) * 100_000, concurrency=1), n=each(range(20)))
    """)
    message = run_script(command, "full").stderr.splitlines()[-1]
    assert "StoreError" in message
    assert "disk" in message
    kept = [id for id, status in statuses(Runs().get("r")).items() if status == "completed"]
    assert 0 < len(kept) < 20
    assert run_script(command).stdout == "completed\n"
    done = Runs().get("r")
    assert done.outputs["t"] == [str(n) * 100_000 for n in range(20)]
    assert {done.tasks[id].attempt for id in kept} == {1}

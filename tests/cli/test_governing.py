"""Holds, `verify`, `stats`, and what a request shows of its causes."""

import json
import runpy
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic import Holds, InputError, Kernel, NotFound, Plan, Runs, each, task
from agentic.stores import MemoryStore, SqliteStore
from tests.support import boom, echo, single, statuses, until

PAYING = """
import pathlib, time
from agentic import Plan, each, task

@task(tags=["payments"], concurrency=1)
def pay(n):
    pathlib.Path(f"paid-{n}").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.01)

plan = Plan("paying")
plan.add("pay", pay, n=each(range(3)))
"""


@pytest.fixture
def paying():
    Path("paying.py").write_text(PAYING)
    return runpy.run_path("paying.py")["plan"]


def test_a_worker_stops_at_the_next_start_and_goes_on_at_the_release(cli, spawn, paying):
    paying.submit({}, run_id="r")
    spawn("worker", "paying.py")
    until(Path("paid-0").exists)
    cli("hold", "payments", "--by", "on-call", "--why", "bank outage")
    Path("go").touch()
    until(lambda: Runs().get("r").status == "waiting")
    assert list(statuses(Runs().get("r")).values()) == ["completed", "waiting", "waiting"]
    assert not Path("paid-1").exists()
    cli("release", "payments")
    until(lambda: Runs().get("r").status == "completed")
    assert Path("paid-2").exists()


def test_a_held_task_says_who_why_and_how_to_release(cli, paying):
    Path("go").touch()
    store = ("--store", "other.db")
    cli("hold", "payments", "--by", "on-call", "--note", "bank \x1b[2J outage", *store)
    shown = [cli("run", "paying.py", "--run-id", "r", *store, code=3), cli("show", "r", *store)]
    for result in [*shown, cli("show", "r", "--task", "pay[0]", *store)]:
        assert "payments is held by on-call (bank \\x1b[2J outage)" in result.stdout
        assert result.stdout.endswith("agentic release payments --store other.db\n")
    assert "did you mean 'payments'" in cli("release", "Payments", *store, code=2).stderr
    cli(*shlex.split(shown[0].stdout.splitlines()[-1])[1:], "--by", "finance", "--why", "mended")
    last = Holds("other.db").store.list_persistent()[-1].payload
    assert (last["enabled"], last["by"], last["note"]) == (False, "finance", "mended")
    assert cli("holds", "--json", *store).stdout == "[]\n"
    cli("run", "paying.py", "--run-id", "r", *store)
    cli("verify", "agentic:holds", *store)


def test_an_unused_tag_is_held_and_said(spawn, paying, caplog):
    Holds().hold("payments")
    paying.run()
    caplog.clear()
    Holds().hold("payments")
    assert caplog.text == ""
    process = spawn("hold", "payment")
    assert "did you mean 'payments'" in process.communicate()[1]
    assert (process.returncode, len(Holds().list())) == (0, 2)


def test_a_hold_in_the_wrong_directory_is_refused(cli, monkeypatch):
    monkeypatch.delenv("AGENTIC_STORE")
    assert "no store" in cli("hold", "payments", code=2).stderr


@pytest.mark.parametrize("tag", ["", None, ["a"], "type", "x" * 2000])
def test_a_bad_tag_is_refused(tag):
    with pytest.raises(InputError, match="tag"):
        Holds(MemoryStore()).hold(tag)


@given(st.lists(st.tuples(st.booleans(), st.sampled_from(["pay", "Pay", "PAY", "ß", "SS"]))))
def test_holds_behave_as_a_set_of_exact_tags(moves):
    with SqliteStore(":memory:") as store:
        holds, model = Holds(store), set()
        for is_hold, tag in moves:
            if is_hold:
                assert holds.hold(tag) == holds.hold(tag)
                model.add(tag)
            elif tag in model:
                assert len(holds.release(tag)) == 1
                model.remove(tag)
            else:
                with pytest.raises(NotFound):
                    holds.release(tag)
        assert sorted(hold.tag for hold in holds.list()) == sorted(model)
        result = single(task(echo, tags=["pay"]), value=1).run(store=store)
        assert (result.status == "waiting") == ("pay" in model)


def test_release_lifts_learned_and_hand_written_constraints_too(cli, store_path):
    kernel = Kernel(store=store_path)
    refused = kernel.write("planner", "beliefs", "PROPOSE", "b", {"depends_on": ["x"]}, "e")
    kernel.commit_belief_from_proposal(refused.id, "e")
    learned = {"source": "adaptive", "trigger": "MISSING_EVIDENCE", "learned_from_count": 2}
    for kind, more, cited in (("learned", learned, [refused.id]), ("freeze", {}, [])):
        write = kind, {"enabled": True, "blocks_field": "risky", **more}, "e", cited
        kernel.write("symbolic_validator", "constraints", "COMMIT", *write, scope="persistent")
    cli("hold", "risky")
    listed, head = cli("holds").stdout, kernel.verify("e").context["head"]
    assert "held by adaptive" in listed and "2 refusals with MISSING_EVIDENCE" in listed
    assert "percept 'x' is absent" in listed and "'freeze'" in listed
    assert "Released 3 holds" in cli("release", "risky").stdout
    assert (kernel.constraints_in_force("e"), kernel.verify("e").context["head"]) == ([], head)


def tamper(path, sql):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(sql)


@pytest.mark.parametrize("payload", ["'{}'", "'{not json'", "'[]'", "CAST(x'ff00' AS TEXT)"])
def test_verify_names_the_bad_record_of_an_unreadable_run(cli, store_path, payload):
    single(echo, value=1).run(run_id="r")
    tamper(store_path, f"UPDATE records SET payload = {payload} WHERE slot = 'percepts'")
    assert "'percepts:r:1' was changed" in cli("verify", "r", code=1).stdout
    assert json.loads(cli("verify", "r", "--json", code=1).stdout)["record_id"] == "percepts:r:1"


def test_a_kept_head_shows_a_rewritten_run(cli, store_path):
    plan = single(task(echo, approval=True), value=1)
    request = plan.run(run_id="r").requests[0]
    head = cli("verify", "r").stdout.split()[-1]
    assert "ends at the head" in cli("verify", "r", "--head", head.upper()).stdout
    cli("approve", request.id)
    plan.run(run_id="r")
    assert "has grown" in cli("verify", "r", "--head", head).stdout
    cli("verify", "r", "--head", "abc", code=2)
    Runs().prune(0)
    cli("verify", "r", code=2)
    plan.run(run_id="r")
    assert "is not in it" in cli("verify", "r", "--head", head, code=1).stdout
    tamper(store_path, "DELETE FROM traces")
    assert "is gone" in cli("verify", "r", code=1).stdout


def test_stats(cli):
    assert cli("stats", "--json").stdout == "{}\n"
    cli("run", "plans.py:broken", code=1)
    single(echo, value=each([1, 2])).run()
    rows = [line.split() for line in cli("stats").stdout.splitlines()]
    assert rows[1] == ["broken", "boom", "1", "0%", "-", "-", "-", "1", "ValueError"]
    assert rows[2][:4] == ["single", "t", "2", "100%"]
    assert list(json.loads(cli("stats", "--plan", "single", "--json").stdout)) == ["single"]
    assert "did you mean 'single'" in cli("stats", "--plan", "singel", code=2).stderr


def test_a_refusal_shows_its_code_evidence_and_lead_up(cli, store_path):
    kernel = Kernel(store=store_path)
    kernel.write("tool", "percepts", "COMMIT", "balance", {"eur": 7}, "r", confidence=0.1)
    belief = kernel.write("planner", "beliefs", "PROPOSE", "ok", {"depends_on": ["balance"]}, "r")
    kernel.commit_belief_from_proposal(belief.id, "r")
    single(task(echo, requires_beliefs=["ok"]), value=1).run(run_id="r")
    for command in (["inbox"], ["show", "r"], ["show", "r", "--task", "t"]):
        evidence, lead_up = cli(*command).stdout.split("How it came to this:")
        assert "Failure: NO_COMMITTED_BELIEF" in evidence
        assert 'balance = {"eur": 7}  ACTIVE, confidence 0.1' in evidence
        assert "refused:ok  LOW_CONFIDENCE" in lead_up


def test_the_inbox_reads_a_bounded_part_of_any_run(cli, monkeypatch):
    plan, read, real = Plan("p"), [], SqliteStore.read
    wide = plan.add("wide", echo, value=each(range(300)))
    plan.add("late", task(lambda n: boom(), on_failure="ask"), n=each(range(30))).after(wide)
    plan.run()
    monkeypatch.setattr(SqliteStore, "read", lambda *a: read.extend(found := real(*a)) or found)
    listed = cli("inbox").stdout
    assert (listed.count("in the last 200 records"), listed.count("What led up")) == (20, 10)
    assert len(read) == 20 * 200

import sqlite3
from contextlib import closing, suppress

import pytest

from agentic import Plan, Runs, task
from agentic.blackboard import Kernel
from tests.support import Calls, inc

EDITS = {
    "pos": "99", "trace": "99", "seq": "99", "slot": "'plans'", "n": "99", "mode": "'PROPOSE'",
    "kind": "'other'", "scope": "'persistent'", "writer_id": "'planner'", "ts_ms": "1",
    "ttl_ms": "1", "confidence": "0.5", "status": "'EXPIRED'", "reason": "'other'",
    "hash": "x'00'", "input_refs": "'[\"x\"]'", "evidence_refs": "'[\"x\"]'", "payload": "'{'",
}  # fmt: skip
LAST = "WHERE pos = (SELECT max(pos) FROM records)"


@pytest.fixture
def tamper(store_path):
    """Trace "t" holds percepts 1 and 2, the invalidation of 1, then percepts 3 and 4."""
    kernel = Kernel(store=store_path)
    for n in range(4):
        kernel.append("tool", "percepts", "COMMIT", "p", {"n": n}, "t")
        if n == 1:
            kernel.invalidate("percepts:t:1", "wrong")
    kernel.append("tool", "percepts", "COMMIT", "p", {}, "untouched")

    def tamper(script):
        assert kernel.verify("t").ok
        with closing(sqlite3.connect(store_path)) as connection:
            columns = connection.execute("SELECT name FROM pragma_table_info('records')")
            assert {name for (name,) in columns} == set(EDITS)
            connection.executescript(script)
        result = kernel.verify("t")
        assert (result.ok, result.code) == (False, "CHAIN_BROKEN")
        assert kernel.verify("untouched").ok
        return result

    return tamper


def test_an_intact_chain_gives_its_head(board):
    assert board.kernel.verify("t").context == {"head": "0" * 64, "length": 0}
    board.percept()
    first = board.kernel.verify("t")
    board.believe("p")
    second = board.kernel.verify("t")
    assert (second.ok, second.code, second.context["length"]) == (True, "OK", 5)
    assert first.context["head"] != second.context["head"]


@pytest.mark.parametrize("column", EDITS)
def test_an_edit_of_any_column_shows(tamper, column):
    result = tamper(f"UPDATE records SET {column} = {EDITS[column]} WHERE n = 2")
    named = {
        "pos": "percepts:t:3", "trace": "percepts:t:3", "seq": "percepts:t:2",
        "slot": "plans:t:2", "n": "percepts:t:99",
    }.get(column, "percepts:t:2")  # fmt: skip
    assert result.context["record_id"] == named
    assert named in result.detail


@pytest.mark.parametrize(
    ("script", "n"),
    [
        ("UPDATE records SET status = 'ACTIVE', reason = NULL", 1),
        ("UPDATE records SET reason = 'fine' WHERE n = 1 AND trace = 1", 1),
        ("UPDATE records SET status = 'INVALIDATED', reason = 'wrong' WHERE n = 4", 4),
        ("UPDATE invalidations SET ts_ms = 1", 1),
        ("UPDATE invalidations SET reason = 'a'; UPDATE records SET reason = 'a' WHERE pos = 1", 1),
        ("DELETE FROM invalidations; UPDATE records SET status = 'ACTIVE', reason = NULL", 3),
        ("DELETE FROM records WHERE n = 3", 4),
        ("DELETE FROM records WHERE n = 4", 4),
        ("DELETE FROM records WHERE trace = 1", 1),
        ("UPDATE records SET trace = 99 WHERE n = 4", 4),
        ("UPDATE records SET seq = 9 - seq WHERE n > 2", 3),
        ("UPDATE traces SET last_seq = 6, percepts = 5 WHERE name = 't'", 5),
    ],
)
def test_the_first_bad_record_is_named(tamper, script, n):
    assert tamper(script).context["record_id"] == f"percepts:t:{n}"


def run_until(last):
    plan, n = Plan("p"), 0
    for id in "abc":
        n = plan.add(id, inc, n=n).output
    plan.add("last", last, n=n)
    with suppress(KeyboardInterrupt):
        plan.run(run_id="r")


@pytest.mark.parametrize("status", ["completed", "waiting", "cancelled"])
def test_a_run_at_rest_shows_a_cut(store_path, status):
    run_until(task(inc, approval=status != "completed"))
    if status == "cancelled":
        Runs().cancel("r")
    assert Runs().get("r").status == status
    with closing(sqlite3.connect(store_path)) as connection:
        connection.executescript(f"DELETE FROM records {LAST}")
    assert Runs().verify("r").code == "CHAIN_BROKEN"


@pytest.mark.parametrize(
    "script",
    [
        f"DELETE FROM records {LAST}",
        "DELETE FROM records WHERE seq > 6",
        *(
            f"UPDATE records SET {column} = {value} {LAST}"
            for column, value in EDITS.items()
            if column != "pos"
        ),
    ],
)
def test_a_run_that_was_cut_off_in_a_task_shows_a_change_to_its_last_records(store_path, script):
    run_until(Calls().of("last", KeyboardInterrupt()))
    assert Runs().verify("r").context["length"] == 10
    with closing(sqlite3.connect(store_path)) as connection:
        assert connection.execute("SELECT last_seq FROM traces").fetchall() == [(10,)]
        connection.executescript(script)
    assert Kernel(store=store_path).verify("r").code == "CHAIN_BROKEN"

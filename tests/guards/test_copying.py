"""`agentic copy` never leaves a run able to go on in two stores, or ahead of what binds it."""

import shutil

import pytest

from agentic import HumanInterventionPortal, OutcomeUnknown, Runs, task
from agentic.stores import SqliteStore
from tests.guards.support import asked, command, raising
from tests.support import echo, single


@pytest.fixture
def other(tmp_path):
    return tmp_path / "other.db"


def test_an_unknown_outcome_is_decided_only_where_its_run_went(store_path, other):
    single(task(raising(OutcomeUnknown()), once=True)).run(run_id="r")
    command("copy", store_path, other)
    assert HumanInterventionPortal().pending() == []
    assert asked(Runs(other).get("r")) == [("t", "unknown")]


def test_a_run_that_can_go_on_in_both_stores_is_named(store_path, other):
    single(task(echo, approval=True), value=1).run(run_id="r")
    shutil.copy(store_path, other)
    assert "different one" in command("copy", store_path, other, code=1)


def test_a_fork_that_has_paid_arrives_before_its_source(store_path, other):
    plan = single(task(echo, once=True), value=1)
    plan.submit(run_id="source")
    plan.fork("source", run_id="fork")
    command("copy", store_path, other)
    with SqliteStore(other) as store:
        arrivals = [record.prov.trace_id for _, record in store.feed(None, 100)]
    assert arrivals.index("fork") < arrivals.index("source")


def test_a_run_whose_chain_is_broken_stays_behind(store_path, other):
    single(echo, value="forty").submit({"amount": "forty"}, run_id="r")
    store_path.write_bytes(store_path.read_bytes().replace(b"forty", b"fifty"))
    assert "chain is broken" in command("copy", store_path, other, code=1)
    assert Runs(other).list() == []

"""Cached outputs and linked values, through the server."""

from agentic import HumanInterventionPortal, Runs
from tests.runs.test_cache import run
from tests.runs.test_growing_values import assert_all_read, growing, replaying


def test_a_hit_is_found_until_its_run_is_deleted(store):
    first = run(store)
    assert run(store).cached == first.run_id
    Runs(store).delete(first.run_id)
    assert run(store).cached is None


def test_a_growing_history_reads_back_through_requests_and_resumes(store):
    values, portal = growing("list", 24), HumanInterventionPortal(store)
    plan = replaying(values, approval=lambda given: given["n"] % 10 == 0)
    while requests := plan.run(store=store, run_id="r").requests:
        shown = portal.approve(requests[0].id).parameters
        assert shown["value"] == values[shown["n"]]
    assert_all_read(store, "r", values)

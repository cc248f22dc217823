from agentic import HumanInterventionPortal, Runs, RunWorker
from tests.durability.faults import assert_sound
from tests.flows.test_features import nested


def test_a_worker_takes_a_flow_through_a_pause(store):
    nested.submit(run_id="r", store=store)
    RunWorker(nested, store).run_until_idle()
    portal = HumanInterventionPortal(store)
    portal.answer(portal.pending()[0].id, True)
    RunWorker(nested, store).run_until_idle()
    assert Runs(store).get("r").output == nested.fork("r", store=store).output == 10
    assert_sound(store, "r")

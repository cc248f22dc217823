from agentic import Plan, Runs, wait_for
from tests.runs.test_typed_values import SEEN, patch, seen


def test_unset_fields_and_zones_survive_a_resume(store):
    plan = Plan("p")
    made, gate = plan.add("made", patch), plan.add("gate", wait_for("go"))
    plan.add("seen", seen, value=made.output).after(gate)
    plan.run(run_id="r", store=store)
    Runs(store).send("r", "go")
    assert plan.run(run_id="r", store=store).outputs["seen"] == SEEN

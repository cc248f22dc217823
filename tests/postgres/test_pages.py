from agentic import Holds
from agentic.reading.held import held_runs, stopped_in
from tests.reading.test_indexes import check_pages_of_a_reused_id
from tests.web.incidents import payment


def test_the_runs_that_a_hold_stops_are_found(store):
    hold = Holds(store).hold("pay")
    payment("pay").run({"amount": 249}, run_id="held", store=store)
    payment().submit({"amount": 1}, run_id="due", store=store)
    assert held_runs(store) == (["held"], False)
    [task] = stopped_in(store, [hold], ["held"])["pay"].tasks
    assert (task.task_id, task.parameters) == ("pay", {"amount": "249"})


def test_pages_follow_a_reused_id(store):
    check_pages_of_a_reused_id(store)

"""The driver judges an output that was made elsewhere."""

from concurrent.futures import Executor, Future

from agentic import Plan


class OtherVersion(Executor):
    """As a worker whose copy of the function has another return type."""

    def submit(self, fn):
        outcome, future = fn(), Future()
        outcome.output = "one"
        future.set_result(outcome)
        return future


def test_an_output_from_an_executor_must_meet_the_drivers_own_hint():
    def count() -> int:
        return 1

    plan = Plan("p")
    plan.add("count", count)
    result = plan.run(store=":memory:", executor=OtherVersion(), check=False)
    assert result.status == "failed"
    assert "the output of task 'count' is not valid" in str(result.tasks["count"].failure)

import pytest

from agentic import (
    HumanInterventionPortal,
    PlanError,
    PlanOrchestrator,
    RunFailed,
    Task,
    VerificationHub,
    signals,
)
from tests.support import Calls, Log, boom, inc


def test_perform_tells_the_tasks_own_observers():
    log, gone, senders = Log(), Log(), []
    made = Task("t", inc, {"n": "1"}, description="Count on")
    assert (made.status, made.run_id, made.input["parameters"]) == ("pending", None, {"n": "1"})
    for observer in (log, gone):
        made.add_observer(observer)
    made.remove_observer(gone)
    with signals.output_available.connected_to(lambda task, output: senders.append(task), made):
        assert made.perform() == 2
    assert (made.status, made.attempt, made.description) == ("completed", 1, "Count on")
    assert log.of("t") == ["pending>in_progress", "output_available", "in_progress>completed"]
    assert (gone, senders) == ([], [made])


def test_an_agents_error_becomes_the_failure_and_retry_goes_on():
    made, log = Task("t", parameters={"n": 1}), Log()
    made.add_observer(log)
    made.perform(lambda n: boom())
    assert (made.status, made.failure.type) == ("failed", "RuntimeError")
    made.retry(inc)
    assert (made.status, made.output, made.attempt, made.failure) == ("completed", 2, 2, None)
    assert log.of("t")[3:5] == ["failed>retrying", "retrying>in_progress"]


def test_bad_parameters_become_the_failure():
    made = Task("t", inc, {"n": "many"})
    made.perform()
    assert made.failure.type == "InputError"


def test_a_task_needs_something_to_call_and_a_run_to_retry():
    with pytest.raises(PlanError, match="nothing to call"):
        Task("t").perform()
    with pytest.raises(PlanError, match="perform"):
        Task("t", inc).retry()


def test_a_hub_on_one_task_checks_it():
    made = Task("t", inc, {"n": 1})
    made.add_observer(VerificationHub(lambda task: task.output > 5))
    made.perform()
    assert made.failure.type == "VerificationError"


def test_the_orchestrator_orders_and_updates_its_tasks():
    calls, log = Calls(), Log()
    orchestrator = PlanOrchestrator("p", observers=[log])
    tasks = {id: Task(id, calls.of(id, id), approval=id == "b") for id in "cba"}
    for id, needs in {"c": ["b"], "b": ["a"], "a": []}.items():
        orchestrator.add_task(tasks[id], needs)
    waiting = orchestrator.execute_plan()
    assert [tasks[id].status for id in "abc"] == ["completed", "waiting", "pending"]
    HumanInterventionPortal().approve(waiting.requests[0].id)
    assert orchestrator.execute_plan().outputs == {"a": "a", "b": "b", "c": "c"}
    assert (calls, tasks["c"].output, len(log.of("c"))) == (["a", "b", "c"], "c", 3)


def test_tasks_that_an_earlier_process_finished_are_updated_too():
    for fn in (lambda: 1, boom):
        orchestrator, made = PlanOrchestrator("p"), Task("t", fn)
        orchestrator.add_task(made)
        orchestrator.execute_plan(run_id="r")
        assert (made.status, made.output) == ("completed", 1)


def test_an_unknown_dependency_and_a_failure_are_reported():
    orchestrator = PlanOrchestrator("p")
    orchestrator.add_task(Task("t"), ["first"])
    with pytest.raises(PlanError, match="'first', which is no step"):
        orchestrator.execute_plan(boom)
    orchestrator.add_task(Task("first"))
    with pytest.raises(RunFailed, match="boom"):
        orchestrator.execute_plan(boom)

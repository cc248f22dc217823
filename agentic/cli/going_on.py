"""What will carry a run on, said by a command that does not have the run's code."""

from agentic.cli.next_steps import NextSteps
from agentic.operations.presence import live_workers
from agentic.stores import StoreProtocol


def going_on_lines(store: StoreProtocol, run_id: str, steps: NextSteps) -> list[str]:
    if (run := store.get_run(run_id)) is None:
        return []
    if run.status == "cancelled":
        return ["That is recorded. The run stays cancelled."]
    if run.status in ("completed", "rejected"):
        return [f"The run has since ended as {run.status}."]
    if store.count_claimed([run_id]):
        return ["The process that has the run goes on with it."]
    if run.status != "failed" and any(run.plan in worker.plans for worker in live_workers(store)):
        return ["A worker goes on with the run."]
    if (command := steps.as_started(store, run_id).known_resuming(run_id)) is not None:
        return ["To go on with the run:", f"  {command}"]
    return [f"To go on, run the plan {run.plan!r} again with the run id {run_id!r}."]

"""What the audit needs to know of a run, in a form that outlasts a prune."""

from dataclasses import dataclass, field

from agentic import HumanInterventionPortal, Runs
from soak.scene import Note

FINISHED = ("completed", "rejected", "failed", "cancelled")


@dataclass
class Ending:
    run_id: str
    inputs: Note
    status: str
    broken_chain: str | None = None
    # As promised, a run fails after three kills inside one task, or three on taking it up.
    was_cut_off: bool = False
    output: str | None = None
    # The kind of each, by its id.
    open_requests: dict[str, str] = field(default_factory=dict)
    # In order, each with its `request` and `kind`.
    resolutions: list[Note] = field(default_factory=list)

    @property
    def life(self) -> int:
        return self.inputs["life"]


def ending_of(runs: Runs, run_id: str) -> Ending:
    run = runs.get(run_id)
    ending = Ending(run_id, dict(run.inputs), str(run.status))
    if not (chain := runs.verify(run_id)).ok:
        ending.broken_chain = chain.detail
        return ending
    failures = (event for event in runs.events(run_id) if event.type == "failure_occurred")
    ending.was_cut_off = any(event.data["failure"]["type"] == "CutOff" for event in failures)
    ending.was_cut_off |= any(
        "set aside" in (record.payload.get("note") or "")
        for record in runs.store.read_kind(run_id, "run:status")
    )
    ending.output = run.outputs.get("pay")
    ending.open_requests = {request.id: request.kind for request in run.requests}
    portal = HumanInterventionPortal(runs.store)
    for event in runs.events(run_id):
        if event.type == "intervention_resolved" and event.task_id == "pay":
            request = portal.get(event.data["request"]["id"])
            stored = {key: (request.resolution or {}).get(key) for key in ("by", "action")}
            ending.resolutions.append({"request": request.id, "kind": request.kind, **stored})
    return ending

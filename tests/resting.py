"""A worker's runs, driven one round at a time, so that a test says what happens in between."""

from agentic import Kernel
from agentic.executors.loop import shared_loop
from agentic.intervention.quotas import quotas_among
from agentic.operations.driving import Driving, Mail
from agentic.operations.due_runs import DueRuns


class SteppedWorker:
    def __init__(self, plan, store):
        options = {"store": store, "concurrency": 1, "check": False}
        due = DueRuns(store, [plan.name], False, "stepped")
        self._driving = Driving(store, {plan.name: plan}, options, 8, shared_loop(), Mail(), due)
        # One run at a time, though it keeps more.
        self._driving._slots = 1

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._driving.drop_resting()

    def work(self):
        """Until no run is due."""
        driving = self._driving
        for _ in range(100):
            driving.fill_slots(lambda: False)
            if not driving.runs:
                assert not driving.errors
                return
            while driving.runs:
                driving.read_mail()
        raise AssertionError("a run is always due")


def take_place(store, tag):
    """The first place of its quota."""
    return store.claim(quotas_among(Kernel(store=store).constraints_in_force())[tag].place(0))

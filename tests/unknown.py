"""A `once` task whose outcome is unknown, and whose function ends when it is told to."""

import threading

from agentic import HumanInterventionPortal, Runs, each, task
from tests.support import single, until


class Charge:
    def __init__(self):
        self._has_begun, self._may_end = threading.Event(), threading.Event()
        self.error = None

    def charge(self, amount: int) -> int:
        self._has_begun.set()
        self._may_end.wait(60)
        if self.error:
            raise self.error
        return amount + 1000

    def time_out(self):
        plan = single(task(self.charge, once=True, timeout=0.05), amount=249)
        return plan.run(run_id="r").requests[0]

    def begin(self, *, fans_out=False, once=True):
        """On a thread, for a test that cancels the run."""
        plan = single(task(self.charge, once=once), amount=each([249]) if fans_out else 249)
        plan.add("next", lambda: 1).after(plan.steps["t"])
        options = {"run_id": "r", "check": False, "store": Runs().store}
        self._driver = threading.Thread(target=plan.run, kwargs=options, daemon=True)
        self._driver.start()
        assert self._has_begun.wait(30)
        return self

    def stop(self):
        self._may_end.set()
        self._driver.join()

    def end_late(self, request):
        self._may_end.set()
        until(lambda: HumanInterventionPortal().get(request.id).late)

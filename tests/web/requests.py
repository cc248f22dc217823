"""Requests that take some arranging."""

import threading

from agentic import task
from tests.support import single


def unknown_request(**options):
    """Of a `once` task that timed out, and whose thread goes on for as long as the tests do."""

    def charge(amount: int) -> int:
        threading.Event().wait(60)
        return amount

    return single(task(charge, once=True, timeout=0.05), amount=249).run(**options).requests[0]

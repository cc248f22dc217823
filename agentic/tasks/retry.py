"""When to try again. tenacity decides; the run stores the count and the due time."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

import tenacity

from agentic.errors import PlanError

if TYPE_CHECKING:
    from agentic.tasks.options import Options

_DEFAULT_WAIT = tenacity.wait_exponential(multiplier=0.25, max=60) + tenacity.wait_random(0, 0.25)
# tenacity sums these up in memory. On a rebuilt state they would always read as zero.
_NOT_KEPT = ("start_time", "seconds_since_start", "idle_for", "upcoming_sleep")

logger = logging.getLogger("agentic")


def _refusal(message: str) -> PlanError:
    """Logged here, since the run logs only the type of what a policy raises."""
    logger.error("%s", message)
    return PlanError(message)


class _StoredState(tenacity.RetryCallState):
    def __getattribute__(self, name: str) -> Any:
        if name in _NOT_KEPT:
            raise _refusal(f"retry_on and retry_wait cannot read {name}; use attempt_number")
        return super().__getattribute__(name)


class RetryPolicy:
    def __init__(self, options: Options) -> None:
        wait: Any = _DEFAULT_WAIT if options.retry_wait is None else options.retry_wait
        retry: Any = options.retry_on or Exception
        if isinstance(retry, type | tuple):
            retry = tenacity.retry_if_exception_type(retry)
        self._retrying = tenacity.Retrying(
            stop=tenacity.stop_after_attempt(options.retries + 1),
            wait=wait if callable(wait) else tenacity.wait_fixed(wait),
            retry=retry,
        )

    def covers(self, error: BaseException, failures: int) -> bool:
        """Whether `retry_on` takes in this error."""
        # A negative predicate would also let SystemExit and cancellation through.
        state = self._state(error, failures)
        return isinstance(error, Exception) and bool(self._retrying.retry(state))

    def wait_after(self, error: BaseException, failures: int) -> float | None:
        """Seconds until the next attempt, or None if `failures` have used up the retries."""
        state = self._state(error, failures)
        return None if self._retrying.stop(state) else max(0.0, self._retrying.wait(state))

    def _state(self, error: BaseException, failures: int) -> tenacity.RetryCallState:
        state = _StoredState(self._retrying, None, (), {})
        state.attempt_number = failures
        state.set_exception((type(error), error, error.__traceback__))
        return state

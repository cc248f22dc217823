"""When to try again. tenacity decides; the run stores the count and the due time."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

import tenacity

from agentic.errors import PlanError
from agentic.tasks.exceptions import leaves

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

    def covers(self, error: BaseException, failures: int, *, once: bool = False) -> bool:
        """Whether `retry_on` takes in this error. Of a group: any, or for `once` every one."""
        # A negative predicate would also let SystemExit and cancellation through.
        if not isinstance(error, Exception):
            return False
        covered = (self._takes(leaf, failures) for leaf in leaves(error))
        if once:
            return all(covered)
        return any(covered) or self._names_group(error, failures)

    def wait_after(self, error: BaseException, failures: int) -> float | None:
        """Seconds until the next attempt, or None if `failures` have used up the retries."""
        if self._retrying.stop(self._state(error, failures)):
            return None
        causes = [error]
        if isinstance(error, BaseExceptionGroup):
            causes = [leaf for leaf in leaves(error) if self._takes(leaf, failures)] or causes
        return max(0.0, *(self._retrying.wait(self._state(cause, failures)) for cause in causes))

    def _takes(self, error: BaseException, failures: int) -> bool:
        return bool(self._retrying.retry(self._state(error, failures)))

    def _names_group(self, error: BaseException, failures: int) -> bool:
        """A predicate that takes in all but some errors has said nothing of groups."""
        is_taken = isinstance(error, BaseExceptionGroup) and self._takes(error, failures)
        return is_taken and not self._takes(Exception(), failures)

    def _state(self, error: BaseException, failures: int) -> tenacity.RetryCallState:
        state = _StoredState(self._retrying, None, (), {})
        state.attempt_number = failures
        state.set_exception((type(error), error, error.__traceback__))
        return state

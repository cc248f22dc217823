"""What tenacity offers and a stored retry cannot honour."""

import pytest
import tenacity
import tenacity.asyncio

from agentic import PlanError, task
from tests.support import single


async def never(error):
    return False


ASYNC = tenacity.asyncio.retry_if_exception(never)


def calls_with(**options):
    calls = []

    def pay():
        calls.append(1)
        raise ValueError("lost")

    assert single(task(retries=2, **options)(pay)).run(check=False).status == "failed"
    return len(calls)


@pytest.mark.parametrize(
    "predicate", [ASYNC, tenacity.retry_never | ASYNC, tenacity.retry_any(ASYNC, never)]
)
def test_an_async_predicate_never_repeats_an_effect(predicate):
    with pytest.raises(PlanError, match="sync predicate"):
        calls_with(once=True, retry_on=predicate, retry_wait=0)


@pytest.mark.parametrize("name", ["seconds_since_start", "upcoming_sleep", "idle_for"])
def test_a_wait_is_not_told_a_false_zero(name, caplog):
    assert calls_with(retry_wait=lambda state: getattr(state, name)) == 1
    assert f"cannot read {name}" in caplog.text


def test_a_wait_reads_the_attempt_and_its_error():
    seen = []

    def wait(state):
        seen.append((state.attempt_number, str(state.outcome.exception())))
        return 0

    assert calls_with(retry_wait=wait) == 3
    assert seen == [(1, "lost"), (2, "lost")]

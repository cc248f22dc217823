"""Retries, timeouts, constraints, checks and fallbacks."""

import asyncio
import sys
import threading

import pytest
import tenacity

from agentic import (
    Context,
    Plan,
    Runs,
    VerificationHub,
    VerificationResult,
    task,
)
from tests.support import Calls, Log, boom, echo, failure_of, inc, single, until


def test_retries_share_one_key_and_get_feedback():
    seen = []

    @task(retries=2, retry_wait=0)
    def flaky(ctx: Context):
        seen.append((ctx.attempt, ctx.feedback, ctx.idempotency_key))
        if ctx.attempt < 3:
            raise ValueError(f"try {ctx.attempt}")

    log = Log()
    done = single(flaky).run(observers=[log]).tasks["t"]
    assert [entry[:2] for entry in seen] == [
        (1, None),
        (2, "ValueError: try 1"),
        (3, "ValueError: try 2"),
    ]
    assert len({entry[2] for entry in seen}) == 1
    assert (done.attempt, done.failure) == (3, None)
    again = ["failure_occurred", "in_progress>retrying", "retrying>in_progress"]
    ending = ["output_available", "in_progress>completed"]
    assert log.of("t") == ["pending>in_progress", *again, *again, *ending]


@pytest.mark.parametrize(
    ("retry_on", "error", "attempts"),
    [
        (None, KeyError(), 3),
        (KeyError, KeyError(), 3),
        ([OSError, ValueError], KeyError(), 1),
        (tenacity.retry_if_exception_message(match="busy"), OSError("busy"), 3),
        (tenacity.retry_if_not_exception_type(KeyError), SystemExit(0), 1),
        (tenacity.retry_if_not_exception_type(KeyError), asyncio.CancelledError(), 1),
    ],
)
def test_retry_on_decides(retry_on, error, attempts):
    calls = Calls()
    fn = task(calls.of("t", error), retries=2, retry_wait=tenacity.wait_none(), retry_on=retry_on)
    assert failure_of(single(fn)).type == type(error).__name__
    assert len(calls) == attempts


def test_a_tenacity_wait_sees_the_attempt_and_the_error():
    seen = []

    def wait(state):
        seen.append((state.attempt_number, str(state.outcome.exception())))
        return 0.001

    failure_of(single(task(boom, retries=2, retry_wait=wait)))
    assert seen == [(1, "boom"), (2, "boom")]


def test_a_back_off_holds_no_slot():
    calls, plan = Calls(), Plan("p")
    plan.add("a", task(calls.of("a", OSError()), retries=1, retry_wait=0.05))
    plan.add("b", calls.of("b"))
    plan.run(concurrency=1, check=False)
    assert calls == ["a", "b", "a"]


def test_invalid_input_is_never_retried_nor_given_to_the_fallback():
    calls, plan = Calls(), Plan("p")
    plan.add("t", task(inc, retries=3, fallback=calls.of("fallback")), n=plan.input["n"])
    failed = plan.run({"n": 3.7}, check=False).tasks["t"]
    assert (failed.failure.type, failed.attempt, calls) == ("InputError", 0, [])
    assert plan.run({"n": "41"}).outputs == {"t": 42}


def test_a_timeout_frees_the_slot_and_the_late_result_is_dropped():
    release, cancelled, plan = threading.Event(), [], Plan("p")

    @task(timeout=0.05)
    def stuck(ctx: Context):
        release.wait(30)
        cancelled.append(ctx.cancelled)
        return "late"

    plan.add("t", stuck)
    plan.add("next", lambda: release.set() or until(lambda: cancelled))
    result = plan.run(concurrency=1, check=False)
    assert result.tasks["t"].failure.type == "TimeoutError"
    assert result.outputs == {"next": [True]}


def test_a_timeout_cancels_an_async_task():
    ended = threading.Event()

    @task(timeout=0.05)
    async def stuck():
        try:
            await asyncio.sleep(60)
        finally:
            ended.set()

    assert failure_of(single(stuck)).type == "TimeoutError"
    assert ended.wait(30)


def test_the_token_limit_holds_even_if_the_task_swallows_the_error():
    @task(token_limit=10)
    def spend(ctx: Context):
        try:
            ctx.use_tokens(11)
        except Exception:
            return "hidden"

    failed = single(spend).run(check=False).tasks["t"]
    assert (failed.failure.type, failed.tokens) == ("TokenLimitExceeded", 11)


@pytest.mark.parametrize(
    ("options", "value", "message"),
    [
        ({"required_outputs": ["id"]}, {"name": 1}, "id: is missing"),
        ({"required_outputs": ["id"]}, "id", "id: is missing"),
        ({"output_schema": {"type": "integer"}}, "1", "integer"),
        ({"verify": lambda output: False}, 1, "refused"),
        ({"verify": [lambda o: True, lambda o: VerificationResult(False, "odd")]}, 1, "odd"),
        ({"verify": lambda output: 1}, 1, "returned a int"),
        ({"verify": lambda output: None}, 1, "returned a NoneType"),
        ({"verify": lambda output: boom()}, 1, "raised RuntimeError: boom"),
        ({"verify": lambda output: sys.exit(1)}, 1, "raised SystemExit"),
    ],
)
def test_a_refused_output_fails_and_nobody_sees_it(options, value, message):
    log = Log()
    failed = single(task(echo, **options), value=value).run(check=False, observers=[log]).tasks["t"]
    assert message in failed.failure.message
    assert failed.output is None
    assert "output_available" not in log.of("t")


def test_a_failed_check_feeds_the_next_attempt():
    async def long_enough(text):
        return VerificationResult(len(text) > 5, reason="too short", confidence=0.9)

    @task(retries=1, retry_wait=0, verify=long_enough)
    def write(ctx: Context) -> str:
        return ctx.feedback or "no"

    log = Log()
    assert "too short" in single(write).run(observers=[log]).outputs["t"]
    checked = ["in_progress>verifying", "verification_complete"]
    assert log.of("t") == [
        *("pending>in_progress", *checked, "failure_occurred", "verifying>retrying"),
        *("retrying>in_progress", *checked, "output_available", "verifying>completed"),
    ]


def test_a_hub_checks_every_task_before_its_dependents_start():
    plan = Plan("p")
    plan.add("c", inc, n=plan.add("b", inc, n=plan.add("a", inc, n=0).output).output)
    result = plan.run(observers=[VerificationHub(lambda task: task.output < 2)], check=False)
    assert result.outputs == {"a": 1}
    assert result.tasks["b"].failure.type == "VerificationError"


def test_the_fallback_follows_the_last_attempt_and_is_checked_too():
    calls = Calls()
    fn = task(calls.of("main", OSError()), retries=1, retry_wait=0, verify=lambda n: n > 0)
    plan = Plan("p")
    plan.add("t", fn.with_options(fallback=calls.of("spare", lambda n: n)), n=plan.input["n"])
    assert plan.run({"n": 1}).outputs == {"t": 1}
    assert calls == ["main", "main", "spare"]
    assert plan.run({"n": 0}, check=False).tasks["t"].failure.type == "VerificationError"


def test_an_awkward_exception_comes_back_as_plain_data():
    class Awkward(Exception):
        def __init__(self, code, where):
            super().__init__(f"{code} at {where} \udc80\0" + "x" * 100_000)

    single(Calls().of("t", Awkward(7, "door"))).run(run_id="r", check=False)
    failure = Runs().get("r").tasks["t"].failure.to_dict()
    assert failure["type"] == "Awkward"
    assert failure["message"].startswith("7 at door")
    assert "Traceback" in failure["traceback"]
    assert len(failure["message"]) < 21_000


def test_the_envelope_holds_references_and_constraints():
    @task(timeout=2, token_limit=9, required_outputs=["input"], priority="high", context=["team"])
    def look(n: int, ctx: Context, flag: bool = True):
        ctx.progress(1, 2)
        return {"input": ctx.input, "a": ctx.output_of("a"), "pool": ctx.resources["pool"]()}

    plan = Plan("p", goal="Look")
    plan.add("t", look, n="4").after(plan.add("a", echo, value="big"))
    options = {"user_context": {"team": 1, "salary": 2}, "resources": {"pool": lambda: 5}}
    seen = plan.run(run_id="r", **options).outputs["t"]
    envelope, runs = seen["input"], Runs()
    assert (seen["a"], seen["pool"], envelope) == ("big", 5, runs.get("r").tasks["t"].input)
    assert envelope["parameters"] == {"n": 4, "flag": True}
    assert envelope["constraints"] == {
        "time_limit_ms": 2000,
        "token_limit": 9,
        "required_outputs": ["input"],
    }
    context = envelope["context"]
    assert (context["goal"], context["user_context"]) == ("Look", {"team": 1})
    reference = context["previous_task_outputs"]["a"]["$ref"]
    assert runs.store.get(reference).payload["output"] == "big"

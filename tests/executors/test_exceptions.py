"""Groups and odd exceptions end their attempt and keep their class, on every executor."""

import asyncio
import threading
from dataclasses import dataclass

import pytest
import tenacity

from agentic import Context, OutcomeUnknown, Plan, RunFailed, secret, task
from agentic.stores import MemoryStore
from tests.executors.work import SECRET
from tests.support import single


class Unpicklable(ConnectionError):
    def __init__(self, *, host):
        super().__init__(111, host)
        self.lock = threading.Lock()


class Unprintable(ConnectionError):
    def __str__(self):
        raise SystemExit

    __repr__ = __str__


class Nosy(ConnectionError):
    def __getattr__(self, name):
        raise KeyError(name)


class Empty(ConnectionError):
    def __len__(self):
        return 0


@dataclass(frozen=True)
class Frozen(ConnectionError):
    code: int


class Made(ConnectionError):
    def __new__(cls, code, reason):
        return super().__new__(cls)

    def __init__(self, code, reason):
        self.code = code

    def __str__(self):
        return f"code {self.code}"


class Halt(BaseException):
    pass


ODD = {
    "Unpicklable": lambda: Unpicklable(host="db"),
    "Unprintable": Unprintable,
    "Nosy": Nosy,
    "Empty": Empty,
    "Frozen": lambda: Frozen(1),
    "Made": lambda: Made(1, "down"),
    "StopIteration": StopIteration,
    "StopAsyncIteration": StopAsyncIteration,
    "GeneratorExit": GeneratorExit,
    "SystemExit": SystemExit,
    "KeyboardInterrupt": KeyboardInterrupt,
    "CancelledError": asyncio.CancelledError,
    "Halt": lambda: Halt(threading.Lock()),
    "ExceptionGroup": lambda: ExceptionGroup("two", [Unpicklable(host="db"), Unprintable()]),
    "BaseExceptionGroup": lambda: BaseExceptionGroup("two", [Halt(threading.Lock()), OSError()]),
}


def raise_odd(name: str, key: str = ""):
    raise ODD[name]()


async def araise_odd(name: str, key: str = ""):
    await asyncio.sleep(0)
    raise ODD[name]()


@pytest.mark.parametrize("key", ["", secret("EXECUTOR_TEST_TOKEN")], ids=["plain", "secret"])
@pytest.mark.parametrize("fn", [raise_odd, araise_odd])
def test_an_odd_exception_ends_its_attempt_and_keeps_its_class(executor, fn, key):
    for name, make in ODD.items():
        if (fn, name) == (araise_odd, "StopIteration"):
            continue  # Python itself turns it into a RuntimeError
        plan = single(task(fn, retries=1, retry_wait=0, retry_on=OSError), name=name, key=key)
        kind = type(make())
        with pytest.raises(BaseException) as raised:
            plan.run(executor=executor, store=MemoryStore())
        if name in ("GeneratorExit", "KeyboardInterrupt", "Halt", "BaseExceptionGroup"):
            assert isinstance(raised.value, kind)  # it stops the run, as it would stop a program
            continue
        failed = raised.value.result.tasks["t"]
        assert failed.failure.type == name
        assert issubclass(type(raised.value.__cause__), kind), name
        assert failed.attempt == 1 + issubclass(kind, OSError | ExceptionGroup), name


async def fail(error):
    raise error


def in_group(*errors, **options):
    async def gather(ctx: Context, key: str = ""):
        if ctx.attempt == 1:
            async with asyncio.TaskGroup() as group:
                for error in errors:
                    group.create_task(fail(error))
        return "done"

    return task(gather, retry_wait=0, **options)


def test_an_error_in_a_task_group_is_retried_and_named(executor):
    inner = ExceptionGroup("inner", [ConnectionError(f"refused {SECRET}")])
    key = secret("EXECUTOR_TEST_TOKEN")
    plan = single(in_group(inner, retries=1, retry_on=ConnectionError), key=key)
    assert plan.run(executor=executor).outputs == {"t": "done"}
    with pytest.raises(RunFailed, match="TaskGroup: ConnectionError: refused") as raised:
        single(in_group(inner), key=key).run(executor=executor)
    assert SECRET not in f"{raised.value} {raised.value.__cause__!r}"


BUT_VALUE = tenacity.retry_if_not_exception_type(ValueError)


@pytest.mark.parametrize(
    ("errors", "retry_on", "once", "status"),
    [
        ([OSError(), ValueError()], OSError, False, "completed"),
        ([OSError(), ValueError()], OSError, True, "failed"),
        ([OSError(), ConnectionError()], OSError, True, "completed"),
        ([ValueError()], OSError, False, "failed"),
        ([ValueError()], BUT_VALUE, False, "failed"),
        ([ValueError()], ExceptionGroup, False, "completed"),
        ([ValueError()], ExceptionGroup, True, "failed"),
    ],
)
def test_a_group_is_judged_by_what_it_holds(errors, retry_on, once, status):
    plan = single(in_group(*errors, retries=1, retry_on=retry_on, once=once))
    assert plan.run(check=False).status == status


def test_the_wait_is_the_longest_that_a_covered_error_asks_for():
    asked = task(
        fail, retries=1, retry_on=OSError, retry_wait=lambda s: s.outcome.exception().errno
    )
    group = ExceptionGroup("three", [OSError(2, ""), ValueError(), OSError(7, "")])
    assert asked.retry_policy.wait_after(group, 1) == 7


def test_an_unknown_outcome_in_a_group_goes_to_a_person(executor):
    pay = in_group(OSError(), OutcomeUnknown("sent"), once=True, retries=1, retry_on=Exception)
    assert [request.kind for request in single(pay).run(executor=executor).requests] == ["unknown"]


def test_an_escalated_class_in_a_group_goes_to_a_person(executor):
    plan = Plan("p", escalate=[LookupError])
    plan.add("t", in_group(OSError(), KeyError("k")))
    assert [request.kind for request in plan.run(executor=executor).requests] == ["failure"]

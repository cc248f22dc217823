"""A decorator or a kind of method keeps a task's options, or is refused with the fix."""

import asyncio
import contextlib
import functools
import inspect
import pickle
from functools import cache, lru_cache, partial, partialmethod, singledispatch, wraps
from types import MethodType

import pydantic
import pytest
import tenacity
import wrapt

from agentic import HumanInterventionPortal, PlanError, task
from agentic.executors import ProcessExecutor
from agentic.tasks.definition import as_definition
from tests.support import failure_of, single


def logged(fn):
    @wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs)

    return wrapper


def made_async(fn):
    @wraps(fn)
    async def wrapper(*args, **kwargs):
        value = fn(*args, **kwargs)
        return await value if inspect.isawaitable(value) else value

    return wrapper


class Logged:
    def __init__(self, fn):
        functools.update_wrapper(self, fn)

    def __call__(self, *args, **kwargs):
        return self.__wrapped__(*args, **kwargs)


def careless(fn):
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs)

    return wrapper


class Careless:
    def __init__(self, fn):
        self.fn = fn

    def __call__(self, *args, **kwargs):
        return self.fn(*args, **kwargs)


@contextlib.contextmanager
def scope():
    yield


@wrapt.decorator
def doubled(wrapped, instance, args, kwargs):
    return 2 * wrapped(*args, **kwargs)


retried = tenacity.retry(
    retry=tenacity.retry_if_exception_type(ConnectionRefusedError),
    stop=tenacity.stop_after_attempt(2),
)
asks = task(approval=True)


def inc(n: int) -> int:
    return n + 1


async def ainc(n: int) -> int:
    await asyncio.sleep(0)
    return n + 1


def approved_output(fn, **options):
    plan = single(fn, n=1)
    waiting = plan.run(**options)
    assert [request.kind for request in waiting.requests] == ["approval"]
    HumanInterventionPortal().approve(waiting.requests[0].id, by="someone")
    return plan.run(run_id=waiting.run_id, **options).outputs["t"]


@pytest.mark.parametrize("fn", [inc, ainc])
@pytest.mark.parametrize("decorator", [logged, made_async, Logged, retried, scope(), partial])
def test_a_decorator_works_in_either_order(decorator, fn):
    assert approved_output(asks(decorator(fn))) == 2
    assert approved_output(decorator(asks(fn))) == 2


@pytest.mark.parametrize("decorator", [cache, lru_cache(4)])
def test_a_cache_works_for_a_sync_task_only(decorator):
    assert approved_output(asks(decorator(inc))) == approved_output(decorator(asks(inc))) == 2
    for make in (lambda: asks(decorator(ainc)), lambda: single(decorator(asks(ainc)), n=1)):
        with pytest.raises(PlanError, match="awaited only once; remove the cache"):
            make()


def test_a_proxy_is_not_bypassed():
    assert approved_output(doubled(asks(inc))) == approved_output(asks(doubled(inc))) == 4
    assert approved_output(asks(pydantic.validate_call(inc))) == 2


def test_a_decorator_above_an_async_task_knows_that_it_is_async():
    errors = [ConnectionRefusedError()]

    @retried
    @task
    async def flaky():
        if errors:
            raise errors.pop()
        return "second try"

    assert single(flaky).run().outputs == {"t": "second try"}
    assert not inspect.iscoroutinefunction(task(inc))


class Shop:
    @asks
    def bound(self, n: int) -> int:
        return n + 1

    @logged
    @asks
    def wrapped(self, n: int) -> int:
        return n + 1

    @asks
    @staticmethod
    def static_below(n: int) -> int:
        return n + 1

    @staticmethod
    @asks
    def static_above(n: int) -> int:
        return n + 1

    @asks
    @classmethod
    def class_below(cls, n: int) -> int:
        return n + 1

    @classmethod
    @asks
    def class_above(cls, n: int) -> int:
        return n + 1

    @asks
    def __call__(self, n: int, step: int = 1) -> int:
        return n + step

    partly = partialmethod(__call__, step=1)
    held = asks(Logged(inc))

    def spare(self, n: int) -> int:
        return n + 1

    @task(approval=True, fallback=spare, retry_on=OSError)
    def failing(self, n: int) -> int:
        raise OSError


ON_THE_CLASS = ["static_below", "static_above", "class_below", "class_above", "held"]


@pytest.mark.parametrize("name", [*ON_THE_CLASS, "bound", "wrapped", "partly", "failing"])
def test_each_kind_of_method_keeps_its_options(name):
    for owner in [Shop()] + [Shop] * (name in ON_THE_CLASS):
        assert approved_output(getattr(owner, name)) == 2


def test_a_callable_object_keeps_the_options_of_its_call_method():
    assert approved_output(Shop()) == 2


def test_a_method_bound_by_hand_keeps_its_options():
    assert approved_output(MethodType(Shop.bound, Shop())) == 2


@asks
@cache
def cached(n: int) -> int:
    return n + 1


@asks
@retried
def retrying(n: int) -> int:
    return n + 1


@doubled
@asks
def proxied(n: int) -> int:
    return n


def test_they_reach_another_process():
    local = cache(lambda n: n + 1)
    methods = [getattr(Shop(), name) for name in [*ON_THE_CLASS, "bound", "wrapped", "partly"]]
    with ProcessExecutor(1) as executor:
        for fn in [cached, retrying, proxied, asks(local), Shop(), *methods]:
            assert approved_output(fn, executor=executor) == 2


def test_a_task_is_pickled_by_name_as_a_function_is():
    assert pickle.loads(pickle.dumps(cached)) is cached
    assert pickle.loads(pickle.dumps(task(inc, retries=2))).options.retries == 2


@pytest.mark.parametrize("decorator", [careless, Careless, lambda fn: logged(careless(fn))])
def test_a_decorator_that_hides_the_options_is_refused(decorator):
    with pytest.raises(PlanError, match="hides task 'inc' and its options; put @task above it"):
        single(decorator(task(inc, timeout=5)), n=1)
    assert single(decorator(task(inc)), n=1).run().outputs == {"t": 2}
    assert approved_output(asks(decorator(inc))) == 2


@pytest.mark.parametrize("decorator", [careless, Careless])
def test_an_approval_is_bound_to_the_function_that_a_decorator_hides(decorator):
    assert not asks(decorator(ainc)).is_called(asks(decorator(inc)).identity)
    assert asks(decorator(inc)).is_called(asks(decorator(inc)).identity)


def positional(fn):
    return wraps(fn)(lambda *args: fn(*args))


@pytest.mark.parametrize(
    ("decorator", "fix"),
    [
        (tenacity.retry, "write retries=2, retry_on="),
        (singledispatch, "call it from a function with named parameters"),
        (positional, r"pass on \*\*kwargs"),
    ],
)
def test_a_decorator_that_would_break_the_task_is_refused_in_either_order(decorator, fix):
    with pytest.raises(PlanError, match=fix):
        asks(decorator(inc))
    with pytest.raises(PlanError, match=fix):
        as_definition(decorator(asks(inc)))


def count(n: int):
    yield n


async def acount(n: int):
    yield n


@pytest.mark.parametrize("fn", [count, acount])
@pytest.mark.parametrize("decorator", [task, logged, Logged, partial])
def test_a_generator_is_refused_with_the_fix(decorator, fn):
    try:
        message = failure_of(single(decorator(fn), n=1)).message
    except PlanError as error:
        message = str(error)
    assert "generator" in message and "list" in message


def test_a_decorator_may_turn_a_generator_into_a_list():
    listed = wraps(count)(lambda **parameters: list(count(**parameters)))
    assert single(listed, n=1).run().outputs == {"t": [1]}

from functools import partial, wraps

import pytest

from agentic import Plan, PlanError, task


@task(approval=lambda parameters: parameters.get("amount", 0) > 100)
def pay(amount: int, to: str) -> str:
    return f"{amount} to {to}"


def logged(fn):
    @wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs)

    return wrapper


def run(fn, **parameters):
    plan = Plan("p")
    plan.add("step", fn, **parameters)
    return plan.run()


@pytest.mark.parametrize(("amount", "status"), [(500, "waiting"), (5, "completed")])
def test_a_wrapped_task_keeps_its_approval(amount, status):
    runs = [
        run(logged(pay), amount=amount, to="A"),
        run(task(timeout=5)(logged(pay)), amount=amount, to="A"),
        run(partial(pay, to="A"), amount=amount),
        run(partial(pay, amount), to="A"),
        run(partial(logged(pay), amount=amount), to="A"),
    ]
    assert [result.status for result in runs] == [status] * len(runs)


def test_the_fallback_of_a_partial_gets_what_it_binds():
    @task(fallback=lambda a, b: [a, b])
    def divide(a, b):
        return a / b

    assert run(partial(divide, 1), b=0).outputs == {"step": [1, 0]}


@pytest.mark.parametrize("guard", [{"approval": True}, {"once": True}, {"tags": ["payments"]}])
def test_a_fallback_cannot_lose_a_safeguard(guard):
    guarded = task(**guard)(lambda: 1)
    with pytest.raises(PlanError, match=f"without its {next(iter(guard))}"):
        task(fallback=guarded)(lambda: 2)
    assert task(fallback=guarded, retry_on=OSError, **guard)(lambda: 2).fallback.fn() == 1

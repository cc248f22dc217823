"""Runs that went wrong, or that are hard to draw."""

import logging
import random

from agentic import Context, Plan, each, task
from tests.support import echo

log = logging.getLogger("nightly")
# Whether `load` fails.
broken = [True]


def load(day: str):
    log.warning("reading <b>%s</b>", day)
    if broken[0]:
        raise OSError("the disk is <full>")
    return {"rows": 3}


def nightly():
    plan = Plan("nightly")
    loaded = plan.add("load", load, day=plan.input["day"])
    plan.add("report", echo, value=loaded.output)
    return plan


def odd_fails(n: int):
    if n % 20 == 7:
        raise ValueError(f"no customer {n}")
    return n


def batch(size):
    item = Plan("item")
    fetched = item.add("fetch", echo, value=item.input["n"])
    checked = item.add("check", odd_fails, n=fetched.output)
    item.add("save", echo, value=checked.output)
    plan = Plan("batch")
    plan.add("all", item, n=each(list(range(size))))
    return plan


def tangle(size, seed=0):
    rng, plan, steps = random.Random(seed), Plan("tangle"), []
    for n in range(size):
        step = plan.add(f"transform_customer_orders_{n}", echo, value=n)
        near = rng.sample(steps[-5:], min(len(steps), rng.randint(1, 2)))
        far = rng.sample(steps, 1) if steps and rng.random() < 0.2 else []
        steps.append(step.after(*near, *far) if near else step)
    return plan


def slow(gate):
    def copy(context: Context):
        for done in range(1, 4):
            context.progress(done, 10)
        assert gate.wait(60)

    plan = Plan("slow")
    plan.add("copy", copy)
    return plan


def payment(*tags):
    plan = Plan("payment")
    plan.add("pay", task(lambda amount: amount, tags=[*tags]), amount=plan.input["amount"])
    return plan

"""An approval covers the constants that its function was made with."""

import os
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import count

import pytest
from pydantic import BaseModel, ConfigDict

from agentic import task
from agentic.stores import MemoryStore
from agentic.tasks import definition
from tests.guards.support import approve_all
from tests.support import single


def closure(account):
    def pay():
        return str(account)

    return pay


@dataclass(frozen=True)
class Payer:
    account: object
    session: str = field(default_factory=lambda: os.urandom(4).hex())

    def pay(self):
        return self.account

    def __call__(self):
        return self.account

    @staticmethod
    def closure(account):
        return lambda: account


class Model(BaseModel):
    model_config = ConfigDict(frozen=True)
    account: str

    def pay(self):
        return self.account


def local(_):
    began = os.urandom(4).hex()
    return lambda: began


def counting(calls):
    def pay():
        nonlocal calls
        calls += 1

    return pay


class Mutable:
    def __init__(self, calls):
        self.calls = calls

    def pay(self):
        return self.calls


def status_after_approval(first, then):
    store = MemoryStore()
    approve_all(single(task(first, approval=True)).run(run_id="r", store=store), store)
    return single(task(then, approval=True)).run(run_id="r", store=store).status


@pytest.mark.parametrize(
    "make",
    [
        closure,
        Payer,
        Payer.closure,
        lambda account: closure((Decimal(1), account)),
        lambda account: closure(Payer(account)),
        lambda account: Payer(account).pay,
        lambda account: Model(account=account).pay,
    ],
)
def test_another_constant_asks_again(make):
    assert status_after_approval(make("ours"), make("ours")) == "completed"
    assert status_after_approval(make("ours"), make("theirs")) == "waiting"


@pytest.mark.parametrize(
    "make", [local, counting, lambda n: Mutable(n).pay, lambda n: closure([n])]
)
def test_what_may_differ_in_each_process_does_not(make):
    numbers = count()
    assert status_after_approval(make(next(numbers)), make(next(numbers))) == "completed"


def test_an_approval_that_was_stored_without_them_stands(monkeypatch):
    store = MemoryStore()
    with monkeypatch.context() as older:
        older.setattr(definition, "carried_by", lambda fn: [])
        waiting = single(task(closure("ours"), approval=True)).run(run_id="r", store=store)
    approve_all(waiting, store)
    assert single(task(closure("ours"), approval=True)).run(run_id="r", store=store).outputs

"""A small catalog, and a model that gives set replies."""

from dataclasses import dataclass

from agentic import task

calls = []


@dataclass
class Order:
    total: float
    skus: list[str]


@task
def fetch(order_id: str) -> Order:
    """Look up an order."""
    calls.append(("fetch", order_id))
    return Order(40, ["a", "b"])


@task(approval=lambda parameters: parameters["amount"] > 100)
def pay(order_id: str, amount: float, note: str = "none") -> str:
    calls.append(("pay", order_id, amount, note))
    return "paid"


@task
def restock(sku: str, details: dict[str, int] | None = None) -> list:
    return [sku, details]


@task
def ping() -> str:
    return "pong"


TASKS = [fetch, pay, restock, ping]
GOAL = "Refund order A-17"


def step(name, **parameters):
    return {"task": name, "with": parameters}


def refund(amount=None):
    amount = amount or {"from_step": 1, "field": "total"}
    steps = [step("fetch", order_id="A-17"), step("pay", order_id="A-17", amount=amount, note=None)]
    return {"steps": steps}


class Scripted:
    def __init__(self, *replies):
        self.replies, self.prompts = list(replies), []

    def __call__(self, prompt):
        self.prompts.append(prompt)
        return self.replies.pop(0)

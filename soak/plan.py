"""A refund whose lookup now and then copies the store, and whose payment now and then hangs.

It is written twice, as a graph and as a flow. A job may pay once, whichever run does it.
It first reserves stock, which its undo releases. A run's `life` counts the submits of its id.
"""

import random
import shutil
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

from agentic import Context, Plan, Runs, flow, task
from soak.scene import Scene

TOTALS = {"A-17": 250, "B-02": 18}
MOST_UNASKED = 100
LATENCY_SECONDS = 0.04
TIMEOUT_SECONDS = 0.25
COPY_CHANCE, BACKUP_CHANCE, FIRST_BACKUP_CHANCE, HANG_CHANCE = 0.05, 0.02, 0.3, 0.08


def _travel() -> None:
    """As over a network, so that kills and cancels land on both sides of a payment."""
    time.sleep(random.uniform(0, LATENCY_SECONDS))


def copy_store(scene: Scene, how: str) -> None:
    """In the worker's own process, where closing a copied file would end its POSIX locks."""
    with TemporaryDirectory(dir=scene.folder) as folder:
        if how == "backup":
            with scene.open_store() as store:
                Runs(store).backup(Path(folder, "backup.db"))
        else:
            path = Path(scene.store)
            with ZipFile(Path(folder, "store.zip"), "w") as archive:
                for file in path.parent.glob(f"{path.name}*"):
                    with suppress(FileNotFoundError):
                        archive.write(file) if how == "zip" else shutil.copy(file, folder)
    scene.note("copies", how=how)


def copy_chance(scene: Scene) -> float:
    if not scene.has_leases:
        return COPY_CHANCE
    # A dropped connection starts a backup over, so only that of a young store fits between faults.
    return BACKUP_CHANCE if scene.notes("copies") else FIRST_BACKUP_CHANCE


@task
def fetch(order_id: str, job: str, life: int, context: Context) -> dict[str, Any]:
    scene = context.resources["scene"]
    _travel()
    # A server has no files within a task's reach, so there a task takes a backup.
    if random.random() < copy_chance(scene):
        with scene.noting_errors("copier"):
            copy_store(scene, "backup" if scene.has_leases else random.choice(["copy", "zip"]))
    _travel()
    return {"job": job, "life": life, "total": TOTALS[order_id]}


@task(
    approval=lambda parameters: parameters["amount"] > MOST_UNASKED,
    timeout=TIMEOUT_SECONDS,
    on_failure="ask",
)
def pay(job: str, amount: int, context: Context) -> str:
    life = context.output_of("order")["life"]
    _travel()
    if random.random() < HANG_CHANCE:
        time.sleep(TIMEOUT_SECONDS * random.uniform(1.1, 6))
        if random.random() < 0.5:
            raise ConnectionError("the bank never got the order")
    facts = {"job": job, "run_id": context.run_id, "life": life, "amount": amount}
    context.resources["scene"].note("ledger", **facts)
    _travel()
    return f"refunded {amount}"


def release(output: str, context: Context) -> None:
    _travel()
    context.resources["scene"].note("released", stock=output, run_id=context.run_id)
    _travel()


def stock_of(run_id: str, life: int) -> str:
    return f"stock of {run_id} in life {life}"


@task(undo=release)
def reserve(life: int, context: Context) -> str:
    """Safe to repeat, since it reserves the same stock each time."""
    _travel()
    context.resources["scene"].note("reserved", stock=(stock := stock_of(context.run_id, life)))
    _travel()
    return stock


plan = Plan("refund")
plan.add("reserve", reserve, life=plan.input["life"])
order = plan.add("order", fetch, **{name: plan.input[name] for name in ("order_id", "job", "life")})
plan.add("pay", pay, job=order.output["job"], amount=order.output["total"])


@flow
def refund_flow(order_id: str, job: str, life: int) -> str:
    reserve(life)
    order = flow.step("order", fetch, order_id=order_id, job=job, life=life)
    return flow.step("pay", pay, job=order["job"], amount=order["total"])


PLANS = (refund_flow, plan)


def plan_of(run_id: str) -> Plan:
    """Jobs take turns, by the number in their runs' ids."""
    return PLANS[int(run_id.split("-")[1]) % 2]

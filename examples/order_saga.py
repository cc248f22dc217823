"""An order that reserves stock, takes payment and waits to be shipped. A cancel takes it all back.

    export AGENTIC_STORE=postgresql://localhost/shop
    python examples/order_saga.py A-17 2            # the order and its run, in one transaction
    agentic worker examples/order_saga.py:order &
    agentic cancel order-A-17                       # or: agentic send order-A-17 shipped

It needs the postgres extra. The shop's tables share the store's database, and `entries` stands in
for the warehouse and the payment provider.
"""

import os

import click
import psycopg

from agentic import flow, task

PRICE = 40
TABLES = """
    CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, quantity int CHECK (quantity > 0));
    CREATE TABLE IF NOT EXISTS entries (
        id serial, order_id text, kind text, amount int, UNIQUE (order_id, kind))"""


def connect() -> psycopg.Connection:
    return psycopg.connect(os.environ["AGENTIC_STORE"])


def enter(order_id: str, kind: str, amount: int) -> int:
    """An order has one entry of each kind, so every task here is safe to repeat."""
    with connect() as shop:
        shop.execute(
            "INSERT INTO entries (order_id, kind, amount) VALUES (%s, %s, %s)"
            " ON CONFLICT DO NOTHING",
            (order_id, kind, amount),
        )
    return amount


# As tasks of their own, these undos run again after a crash. A plain function would ask a person.
@task(retries=5)
def release(order_id: str, quantity: int) -> None:
    enter(order_id, "released", quantity)


@task(retries=5)
def refund(output: int, order_id: str) -> None:
    enter(order_id, "refunded", output)


@task(retries=2, undo=release)
def reserve(order_id: str, quantity: int) -> int:
    return enter(order_id, "reserved", quantity)


@task(retries=2, undo=refund)
def charge(order_id: str, amount: int) -> int:
    return enter(order_id, "charged", amount)


@flow
def order(order_id: str, quantity: int) -> int:
    reserve(order_id, quantity)
    paid = charge(order_id, quantity * PRICE)
    flow.wait_for("shipped")
    return paid


def place(shop: psycopg.Connection, order_id: str, quantity: int) -> str:
    """The run exists if and only if the order does."""
    with shop.transaction():
        inputs = {"order_id": order_id, "quantity": quantity}
        run_id = order.submit(inputs, run_id=f"order-{order_id}", connection=shop)
        shop.execute("INSERT INTO orders VALUES (%s, %s)", (order_id, quantity))
    return run_id


@click.command(help=__doc__)
@click.argument("order_id")
@click.argument("quantity", type=int)
def main(order_id: str, quantity: int) -> None:
    if not os.environ.get("AGENTIC_STORE", "").startswith("postgres"):
        raise click.UsageError("set AGENTIC_STORE to the URL of a PostgreSQL database")
    try:
        with connect() as shop:
            shop.execute(TABLES)
            shop.commit()
            click.echo(f"Placed {place(shop, order_id, quantity)}")
    except psycopg.IntegrityError as error:
        raise click.ClickException(f"{error.diag.message_primary}; nothing was placed") from None


if __name__ == "__main__":
    main()

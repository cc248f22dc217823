"""How quickly the pages open, from request to rendered HTML, in a full store and a small one."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from starlette.testclient import TestClient

from agentic.clock import as_iso
from agentic.intervention.decisions import row_for
from agentic.stores import SqliteStore
from agentic.web import User, create_app
from benchmarks.harness import Figure, best_of, require, scratch_file, timed
from benchmarks.read_model import chain, fan_out, fill


def open_ms(client, address, mark, times):
    seconds, response = timed(partial(client.get, address))
    require(response.text.count(mark) == times, f"{address} to show {mark!r} {times} times")
    return seconds * 1000


def routed(path, size):
    """So many open requests, and as many closed. A quarter are for leads; the last 20 for bo."""
    with SqliteStore(path) as store, store.transaction("fill"):
        for n in range(2 * size):
            to = "bo" if n >= 2 * size - 20 else "leads" if n % 4 == 0 else f"team-{n % 997}"
            body = {"id": f"r{n}", "run_id": f"run-{n}", "task_id": "pay", "plan": "expenses"}
            body |= {"kind": "approval", "question": "Pay?", "created_ms": n}
            row = row_for(body | {"parameters": {"amount": n}, "routing": {"to": [to]}})
            if n < size:
                made = {"action": "reject", "by": to, "note": None, "at": as_iso(n)}
                row = replace(row, is_open=False, body=row.body | {"resolution": made})
            store.put_request(row)


def sign_in(request):
    if name := request.query_params.get("user"):
        return User(name, can_decide=True, groups=["leads"] * (name == "ann"), inbox_only=True)
    return User("finance", can_decide=True)


def compare(rounds, title, build, sizes, pages):
    """`pages` maps a name to its address, what it must show how often, and its target ratio."""
    with ExitStack() as stack:
        clients = {}
        for size in sizes:
            build(path := stack.enter_context(scratch_file()), size)
            store = stack.enter_context(SqliteStore(path))
            app = create_app(store, sign_in=sign_in)
            clients[size] = stack.enter_context(TestClient(app, "http://localhost"))
        for name, (*page, at_most) in pages.items():
            # One round more, since the first compiles the templates.
            ms = best_of(rounds + 1, {n: partial(open_ms, c, *page) for n, c in clients.items()})
            figure = partial(Figure, f"{name}, {title} {sizes[1]:,}")
            yield figure(ms[sizes[1]], "ms")
            yield figure(ms[sizes[1]] / ms[sizes[0]], "", at_most, column=f"Against {sizes[0]:,}")


def measure(rounds):
    lists = {
        "Inbox": ("/", "<article", 20, 2),
        "List": ("/runs", 'class="badge', 50, 2),
        "List by status": ("/runs?status=waiting", "badge waiting", 50, 2),
    }
    yield from compare(rounds, "runs stored:", fill, (100, 100_000), lists)
    people = {
        "Inbox of someone with 20": ("/?user=bo", "<article", 20, 2),
        "Inbox of someone with a quarter": ("/?user=ann", "<article", 20, 2),
        "Past decisions": ("/decisions", "badge reject", 50, 2),
    }
    yield from compare(rounds, "open requests:", routed, (100, 100_000), people)
    for title, build, boxes in (("fan-out of", fan_out, 1), ("chain of", chain, 100)):
        run = {"Run": ("/runs/r", 'data-status="completed"', boxes, 1.5)}
        yield from compare(rounds, title, build, (100, 10_000), run)

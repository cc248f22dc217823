"""Random flows, paused and killed at random points, end as an undisturbed run does."""

import asyncio
import os
import random
import zlib
from collections import Counter

import pytest

from agentic import HumanInterventionPortal, Rejected, Runs, flow, task
from agentic.engine.flows import async_function
from agentic.testing import VirtualClock
from tests.durability.faults import FaultyMemory, Injected, Inline, assert_sound

SEEDS = int(os.environ.get("FLOW_SEEDS", "30"))
LEAVES = ("pay", "pay", "read", "fail", "approve", "ask", "sleep", "event", "race", "timers")
BLOCKS = ("branch", "loop", "gather", "gather", "sub")


def random_block(chance, depth):
    return [
        [chance.choice(BLOCKS), random_block(chance, depth - 1), random_block(chance, depth - 1)]
        if depth and chance.random() < 0.5
        else [chance.choice(LEAVES)]
        for _ in range(chance.randint(1, 3))
    ]


def mixed(*values):
    return zlib.crc32(repr(values).encode())


def to_its_end(coroutine):
    """For one that never suspends, so that sync flows can share the async interpreter."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value


def interpreter(effects, is_async):
    """A flow that runs a block. `at` names each place, and `n` takes in every result."""

    @task(once=True)
    def pay(at: str, n: int, winner: str = "") -> int:
        effects[at] += 1
        return mixed(at, n)

    @task
    def read(at: str, n: int) -> int:
        return mixed(n, at)

    @task
    def fail(at: str) -> int:
        raise LookupError(at)

    async def got(value):
        return await value if is_async else value

    async def run(block, place, n):
        for number, (kind, *blocks) in enumerate(block):
            n = mixed(n, await one(kind, blocks, f"{place}.{number}", n))
        return n

    async def one(kind, blocks, at, n):
        try:
            match kind:
                case "pay" | "read":
                    return await got((pay if kind == "pay" else read)(at, n))
                case "fail":
                    return await got(fail(at))
                case "approve":
                    return await got(pay.with_options(approval=True)(at, n))
                case "ask":
                    return await got(flow.ask(at, schema=int))
                case "sleep":
                    return await got(flow.sleep(n % 100)) and None
                case "event":
                    return await got(flow.wait_for(at))
                case "race":
                    # Either may win, but a replay that saw the other would not fit, or pay again.
                    calls = [read.start(at, 1), read.start(at, 2), flow.wait_for.start("never")]
                    winner = await got(flow.first(*calls))
                    calls[2].cancel()
                    return await got(pay(at, n, winner.id))
                case "timers":
                    soon, late = flow.sleep.start(1 + n % 1000 / 1000), flow.sleep.start(1e6)
                    return await got(flow.first(late, soon)) is soon, late.cancel()
                case "branch":
                    return await run(blocks[await got(read(at, n)) % 2], at, n)
                case "loop":
                    return [await run(blocks[0], f"{at}r{round}", n) for round in range(n % 3)]
                case "sub":
                    return await got(program(blocks[0], at, n))
            if is_async:
                return await asyncio.gather(*(run(b, f"{at}b{i}", n) for i, b in enumerate(blocks)))
            calls = [program.start(b, f"{at}b{i}", n) for i, b in enumerate(blocks)]
            return [call.result() for call in calls]
        except LookupError as error:
            return error.args
        except Rejected as refusal:
            return refusal.note

    async def in_async(block: list, at: str = "", n: int = 0) -> int:
        return await run(block, at, n)

    def in_sync(block: list, at: str = "", n: int = 0) -> int:
        return to_its_end(run(block, at, n))

    program = flow(in_async if is_async else in_sync, name="program")
    return program


def attend(store, result, effects, chance):
    """Do some of what the run waits for."""
    portal = HumanInterventionPortal(store)
    for request in result.requests:
        at, n = request.parameters.get("at"), request.parameters.get("n")
        if chance and chance.random() < 0.3:
            continue
        if request.kind == "unknown":
            portal.answer(request.id, mixed(at, n)) if effects[at] else portal.retry(request.id)
        elif request.kind == "question":
            portal.answer(request.id, mixed(request.question))
        else:
            portal.approve(request.id) if n % 2 else portal.reject(request.id, note=at)
    for waiting in result.tasks.values():
        if (name := waiting._state.awaits) not in (None, "never"):
            Runs(store).send("r", name, name, key=name)
    store.clock.advance(chance.choice([0, 50, 100]) if chance else 100)


def play(block, is_async, chance=None):
    effects, store = Counter(), FaultyMemory(VirtualClock())
    program, cut_off = interpreter(effects, is_async), Counter()
    for _ in range(500):
        # A task that is cut off three times fails, as it should.
        is_killed = chance and chance.random() < 0.7 and max(cut_off.values(), default=0) < 2
        store.arm(chance.randint(1, 40) if is_killed else None)
        try:
            result = program.run({"block": block}, run_id="r", store=store, executor=Inline())
        except Injected:
            tasks = Runs(store).get("r").tasks if store.get_run("r") else {}
            cut_off.update(id for id, it in tasks.items() if it.status == "in_progress")
            continue
        store.arm(None)
        if result.status != "waiting":
            break
        attend(store, result, effects, chance)
    assert_sound(store, "r")
    return result.status, result.output, +effects


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_flow_ends_as_if_undisturbed(seed, monkeypatch):
    # These flows await nothing but calls, so to rest early only makes one more pause.
    monkeypatch.setattr(async_function, "REST_SECONDS", 0.01)
    monkeypatch.setattr(async_function, "REPLAY_SECONDS", 30)
    chance, is_async = random.Random(seed), bool(seed % 2)
    block = random_block(chance, 2)
    status, _, effects = expected = play(block, is_async)
    assert status == "completed" and set(effects.values()) <= {1}
    assert play(block, is_async, chance) == expected, block

"""Each feature at its usual size and at ten times that: a unit of its work must cost no more."""

import asyncio
import gc
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial

from agentic import (
    Approval,
    Context,
    Holds,
    HumanInterventionPortal,
    Plan,
    Quotas,
    Runs,
    RunWorker,
    Schedules,
    ask,
    each,
    flow,
    task,
    wait_for,
)
from agentic.clock import as_datetime
from agentic.stores import SqliteStore
from agentic.tasks.definition import AnyDefinition
from agentic.testing import VirtualClock
from benchmarks._plans import chain, fan_out, increment
from benchmarks.harness import Figure, best_of, require, scratch_file

ROUNDS = 2
# Work that grows with the square of its size gives up to 10.
MOST_RATIO = 2
HOUR = timedelta(hours=1)

# It sets up the store for a size, and gives the work to time, which says whether it went right.
Work = Callable[[], bool]
Case = Callable[[SqliteStore, int], Work]
CASES: dict[str, tuple[int, Case]] = {}


def case(name: str, usual_size: int) -> Callable[[Case], Case]:
    return lambda set_up: CASES.setdefault(name, (usual_size, set_up))[1]


def worked_off(plan: Plan, store: SqliteStore, runs: int, status: str = "completed") -> bool:
    errors = RunWorker([plan], store).run_until_idle()
    return not errors and (plan.name, status, runs) in store.count_runs()


def later(store: SqliteStore, by: timedelta) -> None:
    assert isinstance(store.clock, VirtualClock)
    store.clock.advance(by)


def question() -> Plan:
    plan = Plan("question")
    plan.add("sign", ask("Sign?"))
    return plan


# The queue


def queued(options: Callable[[int], dict], status: str, store: SqliteStore, size: int) -> Work:
    def work() -> bool:
        for n in range(size):
            plan.submit(store=store, **options(n))
        RunWorker([plan], store).run_until_idle()
        later(store, 2 * HOUR)
        return worked_off(plan, store, size, status)

    plan = chain(1) if status == "completed" else question()
    return work


for name, options, status in (
    ("Priorities", lambda n: {"priority": ("low", "normal", "high")[n % 3]}, "completed"),
    ("One ordering key", lambda n: {"order_key": "all"}, "completed"),
    ("Delays", lambda n: {"not_before": HOUR}, "completed"),
    ("Deadlines that pass", lambda n: {"deadline": HOUR}, "cancelled"),
):
    case(f"{name}, for each run", 50)(partial(queued, options, status))


@case("Labels, for each run that is submitted and found", 50)
def labels(store: SqliteStore, size: int) -> Work:
    def work() -> bool:
        wanted = [{"shop": "one", "order": str(n)} for n in range(size)]
        ids = [plan.submit(store=store, labels=each_run) for each_run in wanted]
        return ids == [run.run_id for each_run in wanted for run in runs.list(labels=each_run)]

    plan, runs = chain(1), Runs(store)
    return work


@case("Resuming failed runs, for each", 50)
def resuming(store: SqliteStore, size: int) -> Work:
    def work() -> bool:
        divisors[0] = 1
        for run in runs.list("failed"):
            runs.resume(run.run_id)
        return worked_off(plan, store, size)

    plan, runs, divisors = Plan("fails"), Runs(store), [0]
    plan.add("divide", lambda: 1 / divisors[0])
    for _ in range(size):
        plan.submit(store=store)
    require(worked_off(plan, store, size, "failed"), "every run to fail")
    return work


@case("Waiting for results, for each", 50)
def results(store: SqliteStore, size: int) -> Work:
    async def gathered() -> bool:
        with RunWorker([plan], store):
            ended = await asyncio.gather(*map(Runs(store).aresult, ids))
        return all(run.status == "completed" for run in ended)

    plan = chain(1)
    ids = [plan.submit(store=store) for _ in range(size)]
    return lambda: asyncio.run(gathered())


@case("A worker's start, for each unfinished run", 100)
def starting(store: SqliteStore, size: int) -> Work:
    plan = question()
    for _ in range(size):
        plan.submit(store=store)
    require(worked_off(plan, store, size, "waiting"), "every run to wait")
    return partial(worked_off, plan, store, size, "waiting")


@case("A loop that waits for an event, for each round on a worker", 30)
def events(store: SqliteStore, size: int) -> Work:
    def work() -> bool:
        with RunWorker([plan], store):
            for n in range(1, size + 1):
                while (row := store.get_run(run_id)) and row.wake_ms:
                    time.sleep(0.005)
                runs.send(run_id, "go", n)
            return runs.result(run_id).status == "completed"

    plan, runs = Plan("listening"), Runs(store)
    plan.add("rounds", wait_for("go")).until(lambda n: n == size, limit=size)
    run_id = plan.submit(store=store)
    return work


# Quotas and holds

tagged = increment.with_options(tags=["scarce"])


def limited(is_held: bool, in_one_run: bool, store: SqliteStore, size: int) -> Work:
    def work() -> bool:
        if is_held:
            require(worked_off(plan, store, runs, "waiting"), "every run to be held")
            Holds(store).release("scarce")
        return worked_off(plan, store, runs)

    plan, runs = (fan_out(size, tagged), 1) if in_one_run else (chain(1, tagged), size)
    for _ in range(runs):
        plan.submit(store=store)
    Holds(store).hold("scarce") if is_held else Quotas(store).set("scarce", 4)
    return work


for name, is_held in (("A quota", False), ("A hold", True)):
    case(f"{name}, for each waiting run", 40)(partial(limited, is_held, False))
    case(f"{name}, for each waiting task of one run", 100)(partial(limited, is_held, True))


# Schedules


@case("Schedules that fire together, for each", 30)
def schedules(store: SqliteStore, size: int) -> Work:
    def work() -> bool:
        RunWorker([plan], store).run_until_idle()
        later(store, HOUR)
        return worked_off(plan, store, size)

    plan = chain(1)
    for n in range(size):
        plan.schedule("30 * * * *", name=f"report-{n}")
    return work


@case("A backfill after an outage, for each due time", 50)
def backfill(store: SqliteStore, size: int) -> Work:
    def work() -> bool:
        Schedules(store).backfill(plan, began, as_datetime(store.clock.now_ms()))
        return worked_off(plan, store, size)

    plan, began = chain(1), as_datetime(store.clock.now_ms())
    plan.schedule("30 * * * *")
    RunWorker([plan], store).run_until_idle()
    later(store, size * HOUR)
    return work


# Requests


@case("Routing, for each request that its addressee finds and approves", 50)
def routing(store: SqliteStore, size: int) -> Work:
    def work() -> bool:
        plan.run(run_id="r", store=store)
        for name in (f"person-{n}" for n in range(size)):
            [request] = portal.pending(by=name)
            portal.approve(request.id, by=name)
        return worked_off(plan, store, 1)

    approval = Approval(to=lambda given: f"person-{given['n']}")
    plan, portal = (
        fan_out(size, increment.with_options(approval=approval)),
        HumanInterventionPortal(store),
    )
    return work


def reminded(in_one_run: bool, store: SqliteStore, size: int) -> Work:
    def work() -> bool:
        for _ in range(2):
            later(store, HOUR)
            worked_off(plan, store, runs, "waiting")
        return [request.reminders for request in HumanInterventionPortal(store).pending()] == [
            2
        ] * size

    approval = Approval(to="clerk", remind=HOUR, escalate_to="manager", escalate_after=2 * HOUR)
    asking = increment.with_options(approval=approval)
    plan, runs = (fan_out(size, asking), 1) if in_one_run else (chain(1, asking), size)
    for _ in range(runs):
        plan.submit(store=store)
    require(worked_off(plan, store, runs, "waiting"), "every run to ask")
    return work


case("Reminders and escalation, for each run", 30)(partial(reminded, False))
case("Reminders and escalation, for each request of one run", 50)(partial(reminded, True))


# Within one run


@task
def spend(n: int, context: Context) -> int:
    context.spend(usd=1)
    return n


@case("A budget that is reached and raised, for each task", 100)
def budget(store: SqliteStore, size: int) -> Work:
    def work() -> bool:
        [request] = plan.run(run_id="r", store=store, budget={"usd": size // 2}).requests
        HumanInterventionPortal(store).approve(request.id, {"usd": 2 * size})
        return plan.run(run_id="r", store=store).spent == {"usd": size}

    plan = fan_out(size, spend)
    return work


@case("The cache, for each miss and hit", 100)
def cache(store: SqliteStore, size: int) -> Work:
    plan = fan_out(size, increment.with_options(cache=HOUR))
    return lambda: all(plan.run(store=store).outputs["items"][-1] == size for _ in range(2))


@case("A `ttl` fan-out that feeds a `once` fan-out, for each item", 100)
def fresh_evidence(store: SqliteStore, size: int) -> Work:
    plan = fan_out(size, increment.with_options(ttl=HOUR))
    plan.add("pay", increment.with_options(once=True), n=each(plan.steps["items"].output))
    return lambda: plan.run(store=store).outputs["pay"][-1] == size + 1


undoable = increment.with_options(undo=lambda output: None)


def pausing(kind: str, work: AnyDefinition, size: int) -> Plan:
    @flow
    def calls() -> None:
        for n in range(size):
            work(n)
        flow.ask("Sign?")

    plan = chain(size, work)
    plan.add("sign", ask("Sign?")).after(plan.steps[f"s{size}"])
    return plan if kind == "graph" else calls


def undone(kind: str, is_forked: bool, store: SqliteStore, size: int) -> Work:
    def work() -> bool:
        Runs(store).cancel("r")
        tasks = plan.run(run_id="r", store=store).tasks.values()
        return sum(each_task.undone for each_task in tasks) == size

    plan = pausing(kind, undoable, size)
    plan.run(run_id="r", store=store)
    if is_forked:
        plan.fork("r", redo=["s1"], store=store)
    return work


def forked(kind: str, store: SqliteStore, size: int) -> Work:
    plan = pausing(kind, increment.with_options(once=True), size)
    plan.run(run_id="r", store=store)
    return lambda: len(plan.fork("r", store=store).tasks) == size + 1


for kind in ("graph", "flow"):
    case(f"Undoing a {kind}, for each step", 50)(partial(undone, kind, False))
    case(f"Forking a {kind}, for each step", 100)(partial(forked, kind))
case("Undoing a run that has a fork, for each step", 50)(partial(undone, "graph", True))


@case("A fork of a flow that goes on with `once` calls, for each call", 50)
def fork_going_on(store: SqliteStore, size: int) -> Work:
    def work() -> bool:
        fork = paying.fork("r", store=store)
        HumanInterventionPortal(store).answer(fork.requests[0].id, True)
        return paying.run(run_id=fork.run_id, store=store).status == "completed"

    @flow
    def paying() -> None:
        for n in range(2 * size):
            if n == size:
                flow.ask("Go on?")
            pay(n)

    pay = increment.with_options(once=True)
    paying.run(run_id="r", store=store)
    return work


@case("Forks of one run, for each", 20)
def forks(store: SqliteStore, size: int) -> Work:
    plan = pausing("graph", increment.with_options(once=True), 3)
    plan.run(run_id="r", store=store)
    return lambda: all(plan.fork("r", store=store).requests for _ in range(size))


@case("`check --runs`, for each run", 50)
def checking(store: SqliteStore, size: int) -> Work:
    from agentic.cli.commands.check import _misfits

    plan = pausing("graph", increment, 3)
    for _ in range(size):
        plan.submit(store=store)
    require(worked_off(plan, store, size, "waiting"), "every run to wait")
    return lambda: [*_misfits(plan, store.path).values()] == [None] * size


@case("A flow whose calls each have their own name, for each call", 500)
def named_calls(store: SqliteStore, size: int) -> Work:
    @flow
    def named() -> int:
        n = 0
        for number in range(size):
            n = flow.step(f"call {number}", increment, n=n)
        return n

    return lambda: named.run(store=store).output == size


def cost_per_unit(name: str, size: int) -> float:
    """In processor time, since waits for the disk or for a poll would hide growth."""
    with scratch_file() as path, SqliteStore(path, clock=VirtualClock()) as store:
        work = CASES[name][1](store, size)
        gc.collect()
        start = time.process_time()
        require(work(), f"the right end of: {name}")
        return (time.process_time() - start) / size


def measure(rounds: int) -> Iterator[Figure]:
    for name, (usual, _) in CASES.items():
        cost_per_unit(name, 20)  # Loads the libraries.
        best = best_of(rounds, {n: partial(cost_per_unit, name, n) for n in (usual, 10 * usual)})
        figure = partial(Figure, f"{name} ({usual:,} and {10 * usual:,})")
        yield figure(best[usual] * 1e6, "µs", column="Usual size")
        yield figure(best[10 * usual] * 1e6, "µs", column="Ten times")
        yield figure(best[10 * usual] / best[usual], at_most=MOST_RATIO, column="Ratio")

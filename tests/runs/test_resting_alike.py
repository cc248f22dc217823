"""A run that goes on from memory does exactly what one that is read afresh does."""

import math
import random
import threading
from collections import Counter
from contextlib import suppress

import pytest

from agentic import (
    AgenticError,
    Approval,
    Context,
    Holds,
    HumanInterventionPortal,
    Plan,
    Quotas,
    Rejected,
    Runs,
    TaskFailed,
    ask,
    flow,
    sleep,
    task,
    wait_for,
)
from agentic.clock import ManualClock
from agentic.engine.flows import async_function
from agentic.operations import driving, resting
from agentic.stores import MemoryStore
from tests.resting import SteppedWorker, take_place

SEEDS = {"graph": 8, "sync": 6, "async": 2}


class Clock(ManualClock):
    """It jumps over the back-offs of a plain `run`, which would stay for them."""

    def idle_until(self, due_ms):
        if threading.current_thread() is threading.main_thread():
            self.ms = max(self.ms, due_ms)
        return 0


class World:
    """A store, a plan and what happens to its runs, all drawn from one seed."""

    def __init__(self, kind, seed):
        self.chance, self.calls = random.Random(f"{kind} {seed}"), Counter()
        self.store = MemoryStore(clock=Clock(10**12))
        self.runs, self.portal = Runs(self.store), HumanInterventionPortal(self.store)
        self.ids, self.place, self.has_scarce = [], None, False
        self.plan = self._graph() if kind == "graph" else self._flow(kind == "async")
        self.workers = [SteppedWorker(self.plan, self.store) for _ in range(2)]
        Quotas(self.store).set("scarce", 1)
        self.submit()

    def _task(self, name, has_ttl):
        def work(given, context: Context):
            self.calls[context.run_id, name] += 1
            context.spend(usd=1)
            if fails and self.calls[context.run_id, name] == 1:
                raise ConnectionError(name)
            return self.store.clock.now_ms() if "ttl" in options else str(given)[-40:]

        def undo(output):
            self.calls["undo", name] += 1

        approval = Approval(expires=200, remind=70, count=self.chance.choice([1, 1, 2]))
        options = self.chance.choice(
            [
                *[{"ttl": 30}, {"ttl": 100, "on_failure": "ask"}] * (2 * has_ttl),
                {"approval": True},
                {"approval": approval},
                {"once": True, "tags": ["held"]},
                # One at most, since it is not promised which of two gets the place.
                {"once": True, "tags": [] if self.has_scarce else ["scarce"]},
                {"undo": undo},
                {"undo": undo},
                {"on_failure": "ask"},
                {"retries": 1, "retry_wait": 20},
            ]
        )
        self.has_scarce |= options.get("tags") == ["scarce"]
        fails = self.chance.random() < (0.5 if "on_failure" in options else 0.05)
        work.__name__ = name
        return task(work, **options)

    def _graph(self):
        plan, chance, steps = Plan("drawn"), self.chance, []
        for n in range(9):
            above = chance.sample(steps, min(n, chance.randrange(3)))
            given = [step.output for step in above]
            if n < 2 or chance.random() < 0.6:
                steps.append(plan.add(f"s{n}", self._task(f"t{n}", True), given=given))
            elif chance.random() < 0.4:
                steps.append(plan.add(f"s{n}", ask("?", expires=300, default=0), given=given))
            else:
                event = wait_for("go", expires=chance.choice([None, 150]), on_failure="continue")
                steps.append(plan.add(f"s{n}", chance.choice([sleep(90), event])).after(*above))
        return plan

    def _flow(self, is_async):
        waits = [
            lambda given: flow.ask.start("?", expires=300, default=0, show={"x": given}),
            lambda given: flow.sleep.start(90),
            lambda given: flow.wait_for.start("go", expires=150),
        ]
        # Only waits race, since the threads decide whether a task starts before its cancel.
        races = [
            self.chance.choice([[self._task(f"t{n}", False).start], self.chance.sample(waits, 2)])
            for n in range(7)
        ]

        def outcome(calls, winner):
            for call in calls:
                if call is not winner:
                    call.cancel()
            try:
                return [winner.id, winner.result()]
            except (Rejected, TaskFailed, TimeoutError) as error:
                return type(error).__name__

        def steps(given):
            for race in races:
                calls = [start(given) for start in race]
                given = outcome(calls, flow.first(*calls))
            return given

        async def async_steps(given):
            for race in races:
                calls = [start(given) for start in race]
                given = outcome(calls, await flow.first(*calls))
            return given

        return flow(name="drawn")(async_steps if is_async else steps)

    def submit(self):
        inputs, budget, deadline = None, None, self.chance.choice([None, 500])
        # Which of a graph's ready tasks gets the last of a budget is not promised.
        if self.plan.kind == "flow":
            inputs, budget = {"given": self.chance.random()}, self.chance.choice([None, {"usd": 2}])
        self.plan.submit(inputs, run_id="r", store=self.store, budget=budget, deadline=deadline)
        self.ids = sorted({*self.ids, "r"})

    def requests(self, id):
        return sorted(self.portal.pending(id), key=lambda r: (r.task_id, r.kind))

    def decide(self, id):
        if not (requests := self.requests(id)):
            return
        request, by = self.chance.choice(requests), self.chance.choice("abc")
        if self.chance.random() < 0.1:
            self.portal.reject(request.id, by=by)
        elif request.kind == "budget":
            self.portal.approve(request.id, {"usd": request.parameters["usd"] + 3})
        elif request.kind == "approval":
            self.portal.approve(request.id, self.chance.choice([None, {"given": 1}]), by=by)
        elif request.kind == "failure":
            self.portal.retry(request.id, by=by)
        else:
            self.portal.answer(request.id, by, by=by)

    def send(self, id):
        self.runs.send(id, "go", self.chance.random())

    def wait(self, id):
        self.store.clock.ms += self.chance.choice([11_000, 47_000, 113_000])

    def hold(self, id):
        holds = Holds(self.store)
        holds.release("held", by="a") if holds.list() else holds.hold("held", by="a")

    def fill_quota(self, id):
        if self.place is None:
            self.place = take_place(self.store, "scarce")
        else:
            self.place = self.place.release()

    def cancel(self, id):
        self.runs.cancel(id)

    def begin_again(self, id):
        self.runs.cancel("r"), self.runs.delete("r"), self.submit()
        self.workers[1].work()

    def fork(self, id):
        if self.place is None and len(self.ids) < 3:
            self.ids.append(fork := f"{id}f{len(self.ids)}")
            self.plan.fork(id, run_id=fork, store=self.store, concurrency=1, check=False)

    def run_by_hand(self, id):
        if self.place is None:
            self.plan.run(run_id=id, store=self.store, concurrency=1, check=False)

    def other_worker(self, id):
        self.workers[1].work()

    def step(self):
        usual = [self.decide] * 4 + [self.wait] * 2 + [self.send]
        others = [self.hold, self.fill_quota, self.fork, self.run_by_hand, self.other_worker]
        acts = self.chance.choices([*usual * 4, *others * 2, self.cancel, self.begin_again], k=2)
        for act in acts:
            self.store.clock.ms += 1
            with suppress(AgenticError):
                act(self.chance.choice(self.ids))
        self.workers[0].work()
        return [act.__name__ for act in acts], dict(self.calls), *map(self._seen, self.ids)

    def _seen(self, id):
        if (row := self.store.get_run(id)) is None:
            return None
        run = self.runs.get(id)
        tasks = {id: (t.status, t.attempt, t.output) for id, t in run.tasks.items()}
        asked = [(r.task_id, r.kind, r.question, r.parameters) for r in self.requests(id)]
        return row.status, row.wake_ms, tasks, asked


def history(monkeypatch, kind, seed, least_size):
    monkeypatch.setattr(resting, "LEAST_SIZE", least_size)
    world = World(kind, seed)
    with world.workers[0], world.workers[1]:
        world.fill_quota("r"), world.workers[0].work()
        return [world.step() for _ in range(14)]


@pytest.mark.parametrize(
    ("kind", "seed"), [(kind, seed) for kind, count in SEEDS.items() for seed in range(count)]
)
def test_kept_and_never_kept_runs_do_the_same(monkeypatch, kind, seed):
    monkeypatch.setattr(driving, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(async_function, "REST_SECONDS", 0.03)
    afresh, kept = (history(monkeypatch, kind, seed, size) for size in (math.inf, 0))
    assert kept == afresh

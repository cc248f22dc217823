"""Random plans under random failures, crashes, answers and code changes."""

import os
import random
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

from hypothesis import given, note, settings
from hypothesis import strategies as st

from agentic import (
    Approval,
    Context,
    HumanInterventionPortal,
    InputError,
    Kernel,
    Plan,
    PlanChanged,
    RequestClosed,
    Runs,
    ask,
    carry,
    choose,
    each,
    sleep,
    task,
    wait_for,
)
from agentic.journal.state import RunState
from agentic.strict_json import digest
from agentic.testing import VirtualClock
from tests.durability.faults import FaultyMemory, Injected, Inline, assert_sound

ONCE = {
    "once": {"once": True},
    "approval": {"approval": True},
    "pair": {"approval": Approval(count=2, expires=500)},
    "odd": {"approval": lambda parameters: len(str(parameters)) % 2 == 1},
}
ORDINARY = {
    "plain": {},
    "retried": {"retries": 1, "retry_wait": 5},
    "checked": {"verify": lambda output: True, "tags": ["gate"]},
    "fresh": {"ttl": 100},
}
WAITS = {"ask": ask("Well?"), "sleep": sleep(50), "event": wait_for("ping")}
SHAPES = ["task"] * 5 + ["each", "keyed", "until", "plan", "plans", "choose"]


@dataclass(frozen=True)
class Spec:
    id: str
    kind: str
    shape: str
    on_failure: str
    fails: int
    needs: tuple
    literal: int = 0


def random_spec(rng, id, earlier):
    edges = ["output", "output", "default", "outcome", "after", "when"]
    needs = rng.sample(earlier, min(len(earlier), rng.choice([0, 1, 1, 1, 2, 3])))
    return Spec(
        id,
        rng.choice([*ONCE, *ONCE, *ORDINARY, "fresh", "fresh", *WAITS]),
        rng.choice(SHAPES),
        rng.choice(["fail", "continue", "ask"]),
        rng.choice([0, 0, 0, 0, 0, 1, 2]),
        tuple((need, rng.choice(edges)) for need in needs),
    )


def number(value):
    return int(digest(value), 16) % 7


class World:
    def __init__(self, rng):
        self.rng = rng
        self.clock = VirtualClock()
        self.store = FaultyMemory(clock=self.clock)
        self.portal = HumanInterventionPortal(self.store)
        self.specs = []
        for n in range(rng.randint(1, 6)):
            self.specs.append(random_spec(rng, f"s{n}", [spec.id for spec in self.specs]))
        self.fitting = self.specs
        self.has_ttl = any(spec.kind == "fresh" for spec in self.specs)
        self.calls, self.retries, self.once_tasks = Counter(), Counter(), set()
        self.rejected, self.answers, self.approved = set(), {}, {}
        self.has_changed, self.weather, self.hold = False, 0, None
        # A task's own assertion would only fail the task.
        self.violations = []

    def function(self, spec):
        def work(ctx: Context, **parameters):
            self.calls[ctx.task_id] += 1
            self.check_start(spec, ctx.task_id, parameters)
            if self.calls[ctx.task_id] <= spec.fails:
                raise OSError("down")
            return number([parameters, self.weather if spec.kind == "fresh" else 0])

        return task(work, on_failure=spec.on_failure, **{**ONCE, **ORDINARY}[spec.kind])

    def check_start(self, spec, id, parameters):
        state = RunState.load(self.store, "r")
        me, needs = state.tasks[id], dict(spec.needs)
        if spec.kind in ONCE:
            self.once_tasks.add(id)
        found = {
            "its start is not stored": me.status != "in_progress",
            "completed, and ran again": me.has_output and (me.once or not self.has_ttl),
            "rejected, and ran": id in self.rejected,
            "held, and ran": self.hold is not None and spec.kind == "checked",
            "repeated without a person": id in self.once_tasks
            and self.calls[id] > 1 + self.retries[id],
            "ran without approval": spec.kind in ("approval", "pair")
            and parameters not in self.approved.get(id, []),
            "a dependency is not stored": not self.has_ttl
            and not self.has_changed
            and any(
                not state.tasks[need].is_complete
                for need, edge in needs.items()
                if edge in ("output", "after", "when")
            ),
        }
        self.violations += [f"{id}: {what}" for what, happened in found.items() if happened]

    def plan(self, specs):
        plan, steps = Plan("model"), {}
        for spec in specs:
            values = [
                {"outcome": steps[id].outcome, "default": steps[id].output.default(0)}.get(
                    edge, steps[id].output
                )
                for id, edge in spec.needs
                if edge in ("output", "default", "outcome")
            ]
            steps[spec.id] = step = self.add(plan, spec, values)
            for id, edge in spec.needs:
                if edge == "after":
                    step.after(steps[id])
                elif edge == "when":
                    step.when(steps[id].output.apply(lambda value: number(value) > 1))
        return plan

    def add(self, plan, spec, values):
        if spec.kind in ("sleep", "event"):
            return plan.add(spec.id, WAITS[spec.kind])
        work = WAITS.get(spec.kind) or self.function(spec)
        parameters = {"values": values, "literal": spec.literal}
        count = values[0].apply(lambda value: number(value) % 3) if values else plan.input["two"]
        if spec.shape in ("plan", "plans"):
            inner = Plan("inner")
            first = inner.add("first", work, values=inner.input["values"], x=inner.input["literal"])
            inner.add("second", work, values=first.output)
            work = inner
        if spec.shape in ("each", "plans"):
            parameters["item"] = each(count.apply(lambda n: list(range(n))))
        elif spec.shape == "keyed":
            parameters["item"] = each(count.apply(lambda n: [{"k": n}, {"k": n + 1}]), key="k")
        elif spec.shape == "until":
            step = plan.add(spec.id, work, last=carry(0), **parameters)
            return step.until(lambda output: number(output) > 2, limit=3)
        elif spec.shape == "choose" and spec.kind != "ask":
            return plan.add(spec.id, choose(plan.input["tool"], {"it": work}), arguments=parameters)
        return plan.add(spec.id, work, **parameters)

    def run(self, fail_at=None):
        plan, before = self.plan(self.specs), self.store.last_seq("r")
        inputs, calls = {"two": 2, "tool": "it"}, self.calls.total()
        labels = plan.preview("r", self.store, inputs=inputs)
        assert self.store.last_seq("r") == before
        self.store.arm(fail_at)
        try:
            options = {"executor": Inline(), "concurrency": self.rng.choice([1, 2, 16])}
            result = plan.run(inputs, run_id="r", store=self.store, check=False, **options)
        except PlanChanged:
            assert self.specs is not self.fitting, "the code that ran last must still fit"
            assert "conflict" in labels.values()
            assert (self.store.last_seq("r"), self.calls.total()) == (before, calls)
            self.specs = self.fitting
            return None
        except Injected:
            result = None
        finally:
            self.store.arm(None)
        if self.store.last_seq("r") != before:
            self.fitting = self.specs
        return result

    def decide(self, request, gently=False):
        rng, id = self.rng, request.task_id
        action = (
            request.actions[0] if gently else rng.choice([request.actions[0], *request.actions])
        )
        if gently and request.failure and request.failure.type == "InputError":
            action = "skip"
        edits = {"literal": 9} if rng.random() < 0.2 and not gently else None
        value = rng.randrange(7)
        note(f"{action} {id} {edits}")
        if action == "approve":
            after = self.portal.approve(request.id, edits, by=f"desk {rng.random()}")
            if after.resolution is None:
                return
        elif action == "retry":
            self.portal.retry(request.id, edits)
            self.retries[id] += 1
        elif action == "answer":
            self.portal.answer(request.id, value)
            self.answers[id] = value
        else:
            getattr(self.portal, action)(request.id)
        if action in ("approve", "retry"):
            self.approved.setdefault(id, []).append(request.parameters | (edits or {}))
        if action == "reject":
            self.rejected.add(id)

    def change_code(self):
        rng, specs = self.rng, list(self.specs)
        n = rng.randrange(len(specs))
        spec, how = specs[n], rng.choice(["add", "above", "remove", "literal", "trust", "shape"])
        new = random_spec(rng, f"n{rng.randrange(10**6)}", [s.id for s in specs[:n]])
        if how in ("add", "above") and new.kind != "fresh":
            specs.insert(n, new)
            if how == "above":
                edge = new.id, rng.choice(["after", "output"])
                specs[n + 1] = replace(spec, needs=(*spec.needs, edge))
        elif how == "remove" and len(specs) > 1:
            del specs[n]
            specs = [replace(s, needs=tuple(e for e in s.needs if e[0] != spec.id)) for s in specs]
        elif how == "literal":
            specs[n] = replace(spec, literal=spec.literal + 1)
        elif how == "trust" and spec.kind in ONCE:
            specs[n] = replace(spec, kind="once")
        elif how == "shape":
            specs[n] = replace(spec, shape=rng.choice(SHAPES))
        self.specs, self.has_changed = specs, True
        note(f"code: {specs}")

    def toggle_hold(self):
        kernel = Kernel(store=self.store)
        if self.hold is None:
            payload = {"enabled": True, "blocks_field": "gate"}
            write = ("symbolic_validator", "constraints", "COMMIT", "gate", payload, "ops")
            self.hold = kernel.write(*write, scope="persistent").id
        else:
            self.hold = kernel.invalidate(self.hold, "released") and None

    def ping(self):
        with suppress(InputError, LookupError):
            Runs(self.store).send("r", "ping", 1)

    def act(self):
        rng = self.rng
        move = rng.choice(["run", "crash", "crash", "decide", "decide", "code", "time", "other"])
        note(move)
        if move in ("run", "crash"):
            self.run(rng.randint(1, 25) if move == "crash" else None)
        elif move == "decide":
            for request in self.portal.pending():
                with suppress(RequestClosed):
                    self.decide(request) if rng.random() < 0.7 else None
        elif move == "code":
            self.change_code()
        elif move == "time":
            self.clock.ms += rng.choice([60_000, 200_000, 600_000])
            self.weather += rng.randrange(2)
        else:
            rng.choice([self.toggle_hold, self.ping])()

    def finish(self):
        """With no more faults and people who say yes, every run comes to an end."""
        if self.hold is not None:
            self.toggle_hold()
        for _ in range(80):
            if (result := self.run()) is not None and result.status != "waiting":
                return result
            for request in (requests := self.portal.pending()):
                self.decide(request, gently=True)
            if not requests:
                self.clock.ms += 60_000
                self.ping()
        raise AssertionError(f"stranded: {result.tasks}")


def play(rng):
    world = World(rng)
    note(world.specs)
    for _ in range(rng.randint(0, 25)):
        world.act()
    result = world.finish()
    assert world.violations == []
    assert_sound(world.store, "r")
    stored = Runs(world.store).get("r")
    assert (stored.outputs, list(stored.tasks)) == (result.outputs, list(result.tasks))
    for id, done in stored.tasks.items():
        assert done.input["parameters"] == result.tasks[id].input["parameters"]
        assert done.status not in ("in_progress", "verifying", "retrying", "waiting"), id
        assert done.status != "pending" or result.status == "failed", id
    for id, value in world.answers.items():
        is_voidable = world.has_changed or world.has_ttl
        assert stored.tasks[id].output == value or (is_voidable and id not in stored.outputs), id
    check_fork(world, result)


def check_fork(world, result):
    """A fork starts no `once` task that its source started, unless a person says so."""
    redo = [spec.id for spec in world.fitting if world.rng.random() < 0.3]
    started, world.violations = set(world.once_tasks), []
    world.check_start = lambda spec, id, parameters: world.violations.extend(started & {id})
    with suppress(PlanChanged):
        options = {"run_id": "fork", "store": world.store, "executor": Inline(), "check": False}
        fork = world.plan(world.fitting).fork("r", redo, **options)
        assert world.violations == []
        assert_sound(world.store, "fork")
        is_clean = all(done.status == "completed" for done in result.tasks.values())
        if is_clean and not (redo or world.has_ttl or world.has_changed):
            assert fork.outputs == result.outputs


@settings(max_examples=int(os.environ.get("MODEL_EXAMPLES", "150")))
@given(st.integers(0, 2**32))
def test_the_invariants_hold(seed):
    play(random.Random(seed))

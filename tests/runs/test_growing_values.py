"""What repeats within a run is stored once, and every reader gets it back as it was."""

import json
import pickle
import random
import tracemalloc
from contextlib import contextmanager
from typing import Any

import pytest
from pydantic import BaseModel

from agentic import Approval, HumanInterventionPortal, Plan, Runs, carry, each, flow, task
from agentic.inputs import traits
from agentic.journal import links, long_text, packer
from agentic.journal.state import RunState
from agentic.reading.task_detail import task_detail
from agentic.stores import MemoryStore, TransactionLost
from tests.support import echo

ALIKE = [
    1,
    1.0,
    True,
    0,
    0.0,
    -0.0,
    False,
    None,
    "1",
    "",
    [],
    {},
    {"a": 1, "b": 1},
    {"b": 1, "a": 1},
]


def exactly(value):
    return json.dumps([value, traits.traits_of(value)])


def stored_bytes(store, run_id):
    return sum(len(json.dumps(record.payload)) for record in store.read(run_id))


def words(rng, size):
    return "".join(rng.choices("abcdefé 😀\n", k=size))


def fresh(rng, depth=2):
    kind = rng.randrange(5 if depth else 2)
    if kind < 2:
        return words(rng, rng.choice([3, 150, 500])) if kind else rng.choice(ALIKE)
    if kind == 2:
        return rng.choices(ALIKE[:3], k=120)
    items = [fresh(rng, depth - 1) for _ in range(rng.choice([2, 14]))]
    return items if kind == 3 else {str(rng.random()): item for item in items}


def changed(rng, value):
    """Grown, shrunk, slid, reordered or made to look alike, somewhere inside."""
    if not value or not isinstance(value, str | list | dict):
        return rng.choice(ALIKE)
    at = rng.randrange(len(value))
    if isinstance(value, str):
        new = words(rng, 90)
        return rng.choice([value + new, value[9:] + new, value[:at] + new + value[at:], value[:at]])
    items = list(value.items() if isinstance(value, dict) else enumerate(value))
    new = (str(rng.random()), fresh(rng, 1))
    inside = [*items[:at], (items[at][0], changed(rng, items[at][1])), *items[at + 1 :]]
    moved = [[*items, new], [*items[1:], new], [new, *items], items[at:] + items[:at], items[:-1]]
    items = rng.choice([inside] * 5 + moved)
    return dict(items) if isinstance(value, dict) else [item for _, item in items]


def replaying(values, **options):
    """Round n is handed value 2n, as fresh JSON, and gives the next one."""
    plan, before = Plan("replay"), None
    for n in range(0, len(values), 2):
        give = task(lambda value, n: values[n + 1], **options)
        step = plan.add(f"t{n}", give, value=json.loads(json.dumps(values[n])), n=n)
        before = step.after(before) if before else step
    return plan


def assert_all_read(store, run_id, values):
    loaded = Runs(store).get(run_id).tasks
    events = [e.data["output"] for e in Runs(store).events(run_id) if e.type == "output_available"]
    assert exactly(events) == exactly(values[1::2])
    for n in range(0, len(values), 2):
        detail, expected = task_detail(store, run_id, f"t{n}"), exactly(values[n : n + 2])
        assert exactly([detail["parameters"]["value"], detail["output"]]) == expected
        one = loaded[f"t{n}"]
        assert exactly([one.input["parameters"]["value"], one.output]) == expected


@pytest.mark.parametrize("seed", range(6))
def test_every_value_reads_back_exactly(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(long_text, "_SHORTEST", 1)
    rng, store = random.Random(seed), MemoryStore()
    values = [{"list": [fresh(rng, 1) for _ in range(12)], **dict.fromkeys("ab", fresh(rng))}]
    while len(values) < 60:
        values.append(changed(rng, rng.choice(values[-3:])))
    plan = replaying(values, approval=Approval(when=lambda given: given["n"] % 14 == 12))
    while (result := plan.run(store=store, run_id="r")).requests:
        [request] = HumanInterventionPortal(store).pending()
        assert exactly(request.parameters["value"]) == exactly(values[request.parameters["n"]])
        HumanInterventionPortal(store).approve(request.id)
    assert exactly(list(result.outputs.values())) == exactly(values[1::2])
    assert_all_read(store, "r", values)
    assert stored_bytes(store, "r") < len(json.dumps(values)) * 0.6


def growing(shape, count):
    rng = random.Random(0)
    said = [rng.randbytes(250).hex() for _ in range(count)]
    forms = {
        "list": lambda n: {"chat": [{"role": "user", "text": text} for text in said[:n]]},
        "dict": lambda n: {text[:8]: text for text in said[:n]},
        "text": lambda n: "\n".join(said[:n]),
        "numbers": lambda n: list(range(n * 40)),
        "window": lambda n: ["Be brief. " * 50, *said[max(0, n - 30) : n]],
        "text window": lambda n: "".join(said[:n])[-15_000:],
    }
    return [forms[shape](n + 1) for n in range(count)]


@pytest.mark.parametrize("shape", ["list", "dict", "text", "numbers", "window", "text window"])
def test_a_round_costs_what_is_new_in_it(shape):
    store, values = MemoryStore(), growing(shape, 120)
    replaying(values).run(store=store, run_id="r")
    assert stored_bytes(store, "r") < 120 * 1100
    assert Runs(store).get("r").outputs["t118"] == values[-1]


def test_a_flow_that_hands_each_call_its_history_stores_each_message_once():
    @task
    def reply(history: list[Message], latest: list[Message]) -> Message:
        return Message(text=random.Random(len(history)).randbytes(250).hex())

    @flow
    def chat() -> int:
        history: list[Message] = []
        for _ in range(60):
            history.append(reply(history, history[-12:]))
        return task(lambda history: len(history), approval=True)(history)

    store = MemoryStore()
    [request] = chat.run(store=store, run_id="r").requests
    assert len(HumanInterventionPortal(store).approve(request.id).parameters["history"]) == 60
    assert chat.run(store=store, run_id="r").output == 60
    assert stored_bytes(store, "r") < 60 * 1400


def test_a_loaded_run_holds_each_message_once():
    store = MemoryStore()
    replaying(growing("list", 40)).run(store=store, run_id="r")
    tasks = RunState.load(store, "r").tasks.values()
    assert len({id(message["text"]) for t in tasks for message in t.output["chat"]}) == 40


def test_a_loaded_run_holds_a_growing_text_once():
    store, values = MemoryStore(), growing("text", 200)
    plan = replaying(values)
    plan.run(store=store, run_id="r")
    tracemalloc.start()
    loaded = Runs(store).get("r")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < sum(map(len, values)) / 5
    assert list(loaded.outputs.values()) == values[1::2]
    assert pickle.loads(pickle.dumps(loaded)).tasks["t198"].output == values[-1]
    assert pickle.loads(pickle.dumps(loaded.tasks["t198"])).output == values[-1]
    assert Runs(store).cycle_trace("r").phase_results[-1].output["output"] == values[-1]
    assert plan.fork("r", store=store).outputs == loaded.outputs


def test_reading_a_window_does_not_read_the_whole_run(monkeypatch):
    store, read = MemoryStore(), []
    values = [[f"{n + k:0220}" for k in range(20)] for n in range(400)]
    replaying(values).run(store=store, run_id="r")
    get = store.get
    monkeypatch.setattr(store, "get", lambda id: read.append(id) or get(id))
    assert task_detail(store, "r", "t398")["output"] == values[-1]
    assert len(read) < 130
    assert stored_bytes(store, "r") < 400 * 520


class Message(BaseModel):
    text: str
    role: str = "user"


def test_which_fields_were_set_is_part_of_the_match():
    def chat(is_set: bool) -> list[Message]:
        return [Message(text=f"{n:300}", **({"role": "user"} if is_set else {})) for n in range(12)]

    def fields(messages: list[Message], go: Any) -> list[int]:
        return sorted({len(message.model_fields_set) for message in messages})

    plan, store = Plan("fields"), MemoryStore()
    chats = plan.add("chats", chat, is_set=each([True, False, False, True]))
    gate = plan.add("gate", task(echo, approval=True), value=chats.output)
    plan.add("fields", fields, messages=each(chats.output), go=gate.output)
    HumanInterventionPortal(store).approve(plan.run(store=store, run_id="r").requests[0].id)
    assert plan.run(store=store, run_id="r").outputs["fields"] == [[2], [1], [1], [2]]


def test_requests_refer_to_the_output_that_they_show():
    plan, store, report = Plan("sign"), MemoryStore(), random.Random(0).randbytes(25_000).hex()
    made = plan.add("report", lambda: report)
    sign = task(lambda report, n: len(report), approval=Approval(count=2))
    plan.add("sign", sign, report=made.output, n=each([0, 1, 2]))
    portal = HumanInterventionPortal(store)
    ids = [request.id for request in plan.run(store=store, run_id="r").requests]
    for id in ids[:2]:
        for by in ("a", "b"):
            assert portal.approve(id, by=by).parameters["report"] == report
    assert plan.run(store=store, run_id="r").requests[0].parameters["report"] == report
    rows = sum(len(json.dumps(store.get_request(id).body)) for id in ids)
    assert stored_bytes(store, "r") + rows < 1.5 * len(report)
    assert portal.get(ids[0]).parameters == {"report": report, "n": 0}
    edited = portal.approve(ids[2], {"report": "short"}, by="a")
    assert portal.approve(edited.id, by="b").parameters == {"report": "short", "n": 2}
    assert plan.run(store=store, run_id="r").outputs["sign"] == [50_000, 50_000, 5]


def test_a_fork_outlives_its_source():
    store, values = MemoryStore(), growing("list", 24)
    plan = replaying(values)
    plan.run(store=store, run_id="source")
    plan.fork("source", redo=["t20"], store=store, run_id="fork")
    store.delete_trace("source")
    assert_all_read(store, "fork", values)


def test_nothing_links_to_a_commit_that_was_lost(monkeypatch):
    store, values, tries = MemoryStore(), growing("list", 24), []
    shared = store.shared_transaction

    @contextmanager
    def losing_every_other(claims):
        with shared(claims):
            yield
            tries.append(None)
            if len(tries) % 2:
                raise TransactionLost("the connection broke")

    monkeypatch.setattr(store, "shared_transaction", losing_every_other)
    replaying(values).run(store=store, run_id="r")
    assert_all_read(store, "r", values)


def test_a_growing_text_is_not_joined_again_to_be_packed(monkeypatch):
    """Each joining takes a step for every round so far."""
    joins, join, rng = [], long_text.LongText.__str__, random.Random(1)
    monkeypatch.setattr(long_text, "_SHORTEST", 0)
    monkeypatch.setattr(long_text.LongText, "__str__", lambda text: joins.append(1) or join(text))

    def reply(history: str) -> str:
        return history + words(rng, 500)

    plan = Plan("chat")
    plan.add("talk", reply, history=carry("")).until(lambda text: len(text) == 20_000, limit=40)
    assert len(plan.run(store=MemoryStore()).outputs["talk"]) == 20_000
    assert len(joins) <= 2 * 40


def test_a_text_that_repeats_in_one_value_is_stored_once():
    rng, store = random.Random(2), MemoryStore()
    old, text = [words(rng, 300) for _ in range(12)], "t" * 9_000
    values = [old, [*old[:6], text, {"in": [text]}, *old[6:], text, text + "more"]]

    @flow
    def both() -> None:
        for n, value in enumerate(values):
            flow.step(f"s{n}", lambda: value)  # noqa: B023

    both.run(run_id="r", store=store)
    assert [*Runs(store).get("r").outputs.values()] == values
    assert task_detail(store, "r", "s1")["output"] == values[1]
    assert sum(json.dumps(record.payload).count(text) for record in store.read("r")) <= 2


def test_a_text_links_only_within_its_own_value():
    """The first record is never stored, as when the kernel refuses it."""
    packing, text = packer.Packer({}), "t" * 500
    packing.pack({"output": {"first": text}})
    payload = {"parameters": {"a": text, "b": [text]}, "output": [text, text]}
    stored = json.loads(json.dumps(packing.pack(payload)[0]))
    assert links.Stored().unpack(stored, {}).read() == payload | {links.SHARED: []}


def test_only_the_latest_texts_are_kept_joined():
    packing, rng = packer.Packer({}), random.Random(3)
    for _ in range(30):
        packing.pack({"output": words(rng, 500)})
    assert len(packing._texts) == packer._JOINED

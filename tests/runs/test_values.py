"""Values are the same with or without a restart, on every store."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentic import HumanInterventionPortal, Plan, Runs, ask, each, task
from agentic.stores import MemoryStore, SqliteStore
from agentic.strict_json import dumps
from tests.support import echo, failure_of, single


@dataclass
class Parcel:
    pair: tuple[int, str]
    tags: set[str]
    sent: datetime
    price: Decimal
    id: UUID
    counts: dict[int, int]


PARCEL = Parcel(
    (1, "a"), {"x", "y"}, datetime(2030, 1, 1, tzinfo=UTC), Decimal("1.10"), UUID(int=7), {1: 2**70}
)


@pytest.mark.parametrize("kind", [MemoryStore, SqliteStore])
def test_typed_values_survive_a_pause(kind, store_path):
    store, seen = kind() if kind is MemoryStore else kind(store_path), []

    @task(verify=lambda parcel: seen.append(parcel) is None)
    def make() -> Parcel:
        return PARCEL

    @task(approval=lambda parameters: seen.append(parameters["parcel"]) or True)
    def use(parcel: Parcel) -> None:
        seen.append(parcel)

    plan = Plan("p")
    plan.add("use", use, parcel=plan.add("make", make).output)
    HumanInterventionPortal(store).approve(plan.run(run_id="r", store=store).requests[0].id)
    assert plan.run(run_id="r", store=store).outputs["make"]["price"] == "1.10"
    assert seen == [PARCEL] * 3


@pytest.mark.parametrize(
    "bad", [float("nan"), {1: 2}, (1, 2), {1}, object(), "\udc80", 10**5000], ids=type
)
def test_what_json_cannot_hold_fails_the_task_and_names_the_path(bad):
    failure = failure_of(single(lambda: {"rows": [0, bad]}), run_id="r")
    assert failure.type == "OutputError"
    assert "rows[1]" in failure.message
    assert Runs().list()[0].tasks["t"].failure == failure


def test_each_reader_gets_its_own_copy():
    def spoil(value):
        value.append("spoilt")

    plan = Plan("p")
    source = plan.add("source", echo, value=[1])
    first = plan.add("first", spoil, value=source.output)
    second = plan.add("second", echo, value=source.output.apply(spoil)).after(first)
    plan.add("third", echo, value=source.output).after(second)

    def observer(event, task, *args):
        if event == "output_available" and task.id == "source":
            spoil(args[0]), spoil(task.output), spoil(task.input["parameters"]["value"])

    result = plan.run(observers=[observer])
    assert result.outputs["third"] == result.outputs["source"] == [1]


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.text().map(lambda text: text * 200)
    | st.just({"$secret": "HOME"}),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


@settings(max_examples=60)
@given(json_values)
def test_any_json_reads_back_the_same_live_resumed_and_without_the_code(value):
    plan, store = Plan("p"), MemoryStore()
    source = plan.add("source", echo, value=plan.input["value"])
    fan = plan.add("fan", echo, value=each([source.output, {"in": [source.output]}]))
    plan.add("last", echo, value=fan.output).after(plan.add("pause", ask("Go on?")))
    request = plan.run({"value": value}, run_id="r", store=store).requests[0]
    HumanInterventionPortal(store).answer(request.id, None)
    for result in (plan.run(run_id="r", store=store), Runs(store).get("r")):
        expected = dumps([value, {"in": [value]}])
        assert dumps(result.outputs["last"]) == expected
        assert dumps(result.tasks["last"].input["parameters"]["value"]) == expected
        assert dumps(result.tasks["fan[0]"].input["parameters"]) == dumps({"value": value})

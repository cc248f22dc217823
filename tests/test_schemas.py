"""What real runs produce meets the shipped schemas, and the schemas refuse what they should."""

import json
import re
import threading
from dataclasses import asdict
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from agentic import (
    Approval,
    Context,
    HumanInterventionPortal,
    NotFound,
    Plan,
    Runs,
    RunStatus,
    Task,
    TaskStatus,
    VerificationResult,
    ask,
    each,
    schemas,
    task,
)
from agentic.stores import SqliteStore
from agentic.tasks.state import TaskState
from agentic.testing import VirtualClock

NAMES = ["envelope", "event", "request", "record"]


def validator(name):
    checker = Draft202012Validator.FORMAT_CHECKER
    return Draft202012Validator(schemas.load(name), format_checker=checker)


def echo(n: int) -> int:
    return n


def broken(n: int) -> int:
    raise ConnectionError("no route")


def busy_plan(envelopes, release):
    @task(
        timeout=30,
        token_limit=9,
        required_outputs=["n"],
        priority="high",
        context=["team"],
        verify=lambda output: VerificationResult(True, "sound", 0.9),
    )
    def constrained(items: list[int], context: Context) -> dict:
        envelopes.append(context.input)
        context.use_tokens(3)
        return {"n": len(items)}

    plan = Plan("busy", goal="Meet every kind of request")
    items = plan.add("items", echo, n=each([1, 2]))
    counted = plan.add("constrained", constrained, items=items.output)
    plan.add("edited", task(echo, approval=Approval(count=2)), n=counted.output["n"])
    plan.add("rejected", task(echo, approval=True), n=1)
    plan.add("changed", task(echo, approval=True), n=len(envelopes))
    plan.add("expired", ask("In time?", expires=3600))
    routed = Approval(
        to="leads", not_by="bo", editable=[], remind=60, escalate_after=90, escalate_to="board"
    )
    plan.add("routed", task(echo, approval=routed), n=1)
    plan.add("defaulted", ask("How many?", schema=int, expires=60, default=1, suggest=2))
    plan.add("lapsed", task(echo, approval=Approval(expires=60, on_expiry="approve")), n=1)
    plan.add("answered", ask("How many?", schema=int), hint="a few")
    plan.add("retried", task(broken, on_failure="ask"), n=1)
    plan.add("refused", task(echo, verify=lambda output: False, on_failure="continue"), n=1)
    plan.add("late", task(lambda: release.wait(30), once=True, timeout=0.01))
    return plan


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Each schema's name, with all that one eventful run gave of it, as JSON."""
    envelopes, release, clock = [], threading.Event(), VirtualClock()

    def observer(event_type, task, *args):
        envelopes.append(task.input)

    with SqliteStore(tmp_path_factory.mktemp("schemas") / "runs.db", clock) as store:
        portal, runs = HumanInterventionPortal(store), Runs(store)
        options = {"run_id": "r", "store": store, "observers": [observer]}
        first = busy_plan(envelopes, release).run(user_context={"team": "a", "b": 1}, **options)
        release.set()
        ids = {request.task_id: request.id for request in first.requests}
        successor = portal.approve(ids["edited"], {"n": 5}, by="finance", note="less")
        requests = [
            *first.requests,
            successor,
            portal.approve(successor.id, by="on-call", groups=["leads"]),
            portal.reject(ids["rejected"]),
            portal.answer(ids["answered"], 3),
            portal.retry(ids["retried"], {"n": 2}),
            portal.skip(ids["late"]),
        ]
        clock.advance(7200)
        busy_plan(envelopes, release).run(**options)
        envelopes += [task.input for task in runs.cancel("r").tasks.values()]
        (costly := Plan("costly")).add("t", echo, n=1)
        [budget] = costly.run(run_id="b", store=store, budget={"usd": 0}).requests
        portal.approve(budget.id, {"usd": 1})
        events = runs.events("r") + runs.events("b")
        in_events = [event.data["request"] for event in events if "request" in event.data]
        found = {
            "envelope": [*envelopes, Task("by-hand", echo, {"n": 1}).input],
            "event": [event.to_dict() for event in events],
            "request": [request.to_dict() for request in requests] + in_events,
            "record": [asdict(record) for record in store.read("r")],
        }
    return json.loads(json.dumps(found))


@pytest.mark.parametrize("name", NAMES)
def test_real_values_meet_their_schema(name, samples):
    check = validator(name)
    check.check_schema(check.schema)
    assert len(samples[name]) > 20
    for sample in samples[name]:
        check.validate(sample)


@pytest.mark.parametrize("name", NAMES)
def test_a_missing_or_unknown_field_is_refused(name, samples):
    check, sample = validator(name), samples[name][0]
    assert not check.is_valid({**sample, "surprise": 1})
    for missing in sample:
        assert not check.is_valid({key: sample[key] for key in sample if key != missing})


def test_event_data_must_fit_the_type(samples):
    check = validator("event")
    by_type = {event["type"]: event for event in samples["event"]}
    for event in by_type.values():
        assert not check.is_valid({**event, "data": {}})
    assert not check.is_valid({**by_type["status_change"], "data": {"old": "queued", "new": "x"}})
    assert not check.is_valid({**by_type["run_changed"], "task_id": "late"})


def test_the_samples_cover_every_kind_that_the_schemas_list(samples):
    event, request = schemas.load("event")["properties"], schemas.load("request")["properties"]
    assert {e["type"] for e in samples["event"]} == set(event["type"]["enum"])
    assert {r["kind"] for r in samples["request"]} == set(request["kind"]["enum"])
    actions = {r["resolution"]["action"] for r in samples["request"] if r["resolution"]}
    assert actions == set(request["resolution"]["properties"]["action"]["enum"])
    assert {e["metadata"]["version"] for e in samples["envelope"]} == {"1.0", "2.0"}


def test_the_schemas_list_the_statuses_of_the_code():
    definitions = schemas.load("event")["$defs"]
    assert set(definitions["task_status"]["enum"]) == set(TaskStatus)
    assert set(definitions["run_status"]["enum"]) == set(RunStatus)


def test_the_format_page_names_every_stored_field(samples):
    page = Path(__file__).parents[1] / "docs" / "store-format.md"
    documented = set(re.findall(r"`(\w+)`", page.read_text(encoding="utf-8")))
    assert {field for record in samples["record"] for field in record["payload"]} <= documented
    fields = list(vars(TaskState))
    assert set(fields[fields.index("status") : fields.index("has_output")]) <= documented


@pytest.mark.parametrize("name", ["evnt", "../schemas/event", "event.schema.json", ""])
def test_an_unknown_name_is_refused_with_the_fix(name):
    with pytest.raises(NotFound, match=r"there is no schema .*; .*event"):
        schemas.load(name)

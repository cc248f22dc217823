"""What a card says of an effect, and what becomes of the things typed into it."""

import html
import re

import pytest

from agentic import Approval, Holds, HumanInterventionPortal, task
from agentic.errors import StoreError
from tests.support import inc, single
from tests.unknown import Charge


def words(response):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


@pytest.mark.parametrize(
    ("action", "field"), [("retry", "a0"), ("skip", "a0"), ("skip", "p0"), ("answer", "p0")]
)
@pytest.mark.parametrize("target", ["alone", "confirmed"])
def test_a_button_that_would_drop_what_was_typed_decides_nothing(client, action, field, target):
    id = Charge().time_out().id
    form = {f"{id}.{field}": "4711", f"{id}.note": "seen at the bank", f"{id}.selected": "on"}
    form["do"] = f"{action}:{id if target == 'alone' else target}"
    refused = client.post("/", data=form | {"confirmed": id})
    assert refused.status_code == 422 and f"{action.capitalize()} would drop" in refused.text
    assert 'value="4711"' in refused.text and "seen at the bank" in words(refused)
    assert HumanInterventionPortal().get(id).resolution is None


def test_an_edit_is_discarded_only_on_the_persons_word(client):
    id = single(task(inc, approval=True), n=1).run().requests[0].id
    form = {"do": f"reject:{id}", f"{id}.p0": "2"}
    assert f'name="{id}.discard">' in client.post("/", data=form).text
    assert client.post("/", data=form | {f"{id}.discard": "on"}).status_code == 303


def test_no_error_loses_what_was_typed(client, monkeypatch):
    def fail(*args, **signature):
        raise StoreError("the disk is full")

    id = single(task(inc, approval=True), n=1).run().requests[0].id
    monkeypatch.setattr(HumanInterventionPortal, "approve", fail)
    refused = client.post("/", data={"do": f"approve:{id}", f"{id}.p0": "4711"})
    assert refused.status_code == 503
    assert 'value="4711"' in refused.text and "the disk is full" in refused.text


def test_the_api_takes_no_note_that_it_would_not_store(client):
    single(task(inc, approval=True), n=1).run(run_id="r")
    assert client.post("/api/runs/r/send", json={"name": "e", "note": "x"}).status_code == 422


def test_the_main_button_never_starts_a_task_again(client):
    def main_buttons(request):
        return re.findall(
            r'value="(\w+):\w+" class="primary"', client.get(f"/requests/{request.id}").text
        )

    assert main_buttons(Charge().time_out()) == ["answer"]
    failing = single(task(lambda: 1 / 0, once=True, on_failure="ask"))
    assert main_buttons(failing.run().requests[0]) == []
    paying = single(task(inc, once=True), n=1)
    paying.run(run_id="paid")
    assert main_buttons(paying.fork("paid", ["t"]).requests[0]) == []


def test_a_closed_card_shows_what_was_approved_and_not_what_came_too_late(client):
    id = single(task(inc, approval=True), n=249).run().requests[0].id
    HumanInterventionPortal().approve(id, {"n": 80}, by="on-call", note="less " * 200 + "shipping")
    shown = words(client.get(f"/requests/{id}"))
    assert "N 80 edited from 249" in shown and "less shipping" in shown
    late = client.post("/", data={"do": f"approve:{id}", f"{id}.p0": "4711"})
    decided, typed = late.text.split('class="notice refused unsent">')
    assert ">80<" in decided and "4711" not in decided and 'value="4711"' in typed


def test_the_second_approver_sees_the_first_ones_edit(client):
    first = single(task(inc, approval=Approval(count=2)), n=249).run().requests[0].id
    second = HumanInterventionPortal().approve(first, {"n": 80}, by="on-call").id
    assert "on-call changed: N 249 → 80" in words(client.get(f"/requests/{second}"))
    HumanInterventionPortal().approve(second, by="finance")
    closed = words(client.get(f"/requests/{second}"))
    assert "N 249 → 80 N 80 Approved by on-call Approved by finance" in closed
    assert f"/requests/{second}" in client.get(f"/requests/{first}").text


def test_a_stale_page_lifts_no_newer_hold(client):
    old = Holds().hold("pay", by="on-call")
    Holds().release("pay")
    new = Holds().hold("pay", by="on-call")
    for named in (old.record_id, "pay"):
        assert client.post("/holds", data={"release": named}).status_code == 404
    assert client.post("/api/holds/pay/release", json={"only": [old.record_id]}).status_code == 404
    assert Holds().list() == [new]


def test_the_api_and_the_pages_warn_of_a_tag_that_no_plan_has(client):
    single(task(inc, tags=["payments"], approval=True), n=1).run(run_id="r")
    assert client.post("/api/holds", json={"tag": "payments"}).json()["warning"] is None
    held = client.post("/api/holds", json={"tag": "Payments"}).json()
    assert "did you mean 'payments'" in held["warning"] and held["known_tags"] == ["payments"]
    assert client.get("/api/holds").json()[1] == held
    assert held["warning"] in words(client.get("/holds"))
    assert 'value="why"' in client.post("/holds", data={"tag": "type", "note": "why"}).text


def test_a_retry_is_forced_only_by_its_box_or_its_field(client):
    id = Charge().time_out().id
    assert f'name="{id}.force">' in client.get("/").text
    assert client.post("/", data={"do": f"retry:{id}"}).status_code == 422
    for body in ({}, {"force": False}, {"force": "yes"}):
        assert client.post(f"/api/requests/{id}/retry", json=body).status_code == 422
    assert client.post(f"/api/requests/{id}/retry", json={"force": True}).status_code == 200
    assert "by force" in client.get(f"/requests/{id}").text
    failed = single(task(lambda: 1 / 0, on_failure="ask")).run().requests[0]
    assert ".force" not in client.get(f"/requests/{failed.id}").text


def test_a_box_that_was_ticked_before_a_late_result_forces_nothing(client):
    request = (charge := Charge()).time_out()
    charge.end_late(request)
    refused = client.post("/", data={"do": f"retry:{request.id}", f"{request.id}.force": "on"})
    assert refused.status_code == 409 and "It returned: 1249" in words(refused)


@pytest.mark.parametrize(("fans_out", "id"), [(False, "t"), (True, "t[0]")])
def test_a_cancelled_runs_pages_show_the_task_that_had_started(client, fans_out, id):
    charge = Charge().begin(fans_out=fans_out)
    assert client.post("/api/runs/r/cancel").json()["counts"] == {"waiting": 1, "cancelled": 1}
    assert "1 task had started, and may have taken effect" in client.get("/runs/r").text
    for step, status in (("t", "waiting"), ("next", "cancelled")):
        [row] = client.get("/api/runs/r/tasks", params={"step": step}).json()["tasks"]
        assert row["status"] == client.get(f"/api/runs/r/tasks/{row['id']}").json()["status"]
        assert row["status"] == status
    assert f"{id} waiting" in (shown := words(client.get(f"/runs/r/tasks/{id}")))
    assert "may have taken effect" in shown and "was stopped" not in shown
    assert re.findall(r'value="(\w+):\w{12}"', client.get("/").text) == ["answer", "skip"]
    charge.stop()


def test_an_attempt_whose_outcome_is_unknown_is_not_shown_as_failed(client):
    Charge().time_out()
    assert "Attempt 1 unknown" in words(client.get("/runs/r/tasks/t"))


def test_pages_show_values_that_are_stored_as_links_or_cached(client):
    said = task(lambda: "hello there " * 50, cache=60)
    plan = single(said)
    plan.add("sign", task(lambda text: 1, approval=True), text=plan.steps["t"].output)
    plan.run(run_id="maker")
    [request] = plan.run(run_id="taker").requests
    assert "Cached by run maker" in words(client.get("/runs/taker/tasks/t"))
    pages = ["/", f"/requests/{request.id}", "/runs/taker/tasks/sign", "/api/requests"]
    for page in pages:
        assert "hello there " * 20 in words(client.get(page)), page
    decided = client.post("/", data={"do": f"approve:{request.id}"}, follow_redirects=True)
    assert decided.status_code == 200
    assert "hello there " * 20 in words(client.get(f"/requests/{request.id}"))

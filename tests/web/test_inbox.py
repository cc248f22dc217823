"""Finding requests, reading their cards, and deciding several."""

import re
from types import SimpleNamespace

import pytest
from starlette.testclient import TestClient

from agentic import Approval, File, Holds, HumanInterventionPortal, Plan, ask, each, task
from agentic.web import User, create_app
from tests.schedules.support import hourly, started
from tests.support import inc, single
from tests.unknown import Charge
from tests.web.samples import asked, one_of_each, over_budget, refused
from tests.web.test_cards import words


def shown(client, address):
    return re.findall(r'<article [^>]*id="r(\w+)"', client.get(address).text)


def client_as(store, user, **options):
    return TestClient(create_app(store, sign_in=lambda _: user, **options), "http://127.0.0.1")


def test_cards_say_what_will_happen_in_plain_words(client):
    one_of_each()
    page = client.get("/")
    for said in (
        "Refund a damaged order",
        "Go ahead with “Pay”? Send the money back.",
        "on-call changed: Amount 249.9 → 200",
        "Less shipping",
        "Order ID",
        "Deliver by The last day that suits.",
        "Skip goes on without this step's result, and drops every later step that needs it. "
        "After it: Send reply.",
        "it counts as rejected",
        "filled in with a suggestion",
        "For leads, but not ann. Goes to directors too on",
        "This is not yours to decide",
        "Reject ends the whole run",
    ):
        assert said in words(page), said
    unfolded = SimpleNamespace(text=re.sub(r"(?s)<details.*?</details>", "", page.text))
    assert not re.search(r"[{}]|JSON|order_id|rocess \d", words(unfolded))


def test_a_routed_card_says_that_an_edit_may_need_someone_else(client):
    for editable, is_said in ((None, True), ([], False)):
        gated = task(inc, approval=Approval(to="finance", editable=editable))
        [request] = single(gated, n=1).run().requests
        assert ("After an edit" in client.get(f"/requests/{request.id}").text) is is_said


def test_skipping_an_undo_says_that_the_effect_stays(client):
    plan = Plan("trip")
    booked = plan.add("book", task(lambda: 1, undo=lambda output: 1 / 0))
    plan.add("pay", lambda: 1 / 0).after(booked)
    plan.run(check=False)
    page = words(client.get("/"))
    assert "“Undo: Book” failed" in page and "Skip leaves what the step did as it is" in page


def test_filters_and_search(client):
    def pay(to: dict): ...

    plan = Plan("payments")
    plan.add("pay", task(pay, approval=True), to=each([{"city": "Zürich " * 99}, {"city": "Oslo"}]))
    zurich, oslo = (request.id for request in plan.run(run_id="march").requests)
    theirs, mine = asked(to="legal"), asked(to="finance")
    for query, ids in {
        "q=ZÜRICH+march": [zurich],
        "q=city": [],
        "plan=payments": [zurich, oslo],
        "kind=question": [theirs, mine],
        "kind=question&mine=1": [mine],
    }.items():
        assert shown(client, f"/?{query}") == ids
        assert f"Inbox {len(ids)} matching" in words(client.get(f"/?{query}"))
    done = client.post("/?plan=payments", data={"do": f"reject:{oslo}", f"{oslo}.note": "twice"})
    assert done.headers["location"] == f"/?plan=payments&decided={oslo}"
    for query, count in {"q=twice": 1, "by=Finance": 1, "by=bo": 0, "until=2001-01-01": 0}.items():
        assert client.get(f"/decisions?{query}").text.count("<li>") == count
    for bad in ("/?kind=x", "/?plan=%00", "/decisions?since=x", "/decisions?until=9999-12-31"):
        assert client.get(bad).status_code == 422


def test_the_total_is_exact_wherever_the_store_can_count(client, store, monkeypatch):
    monkeypatch.setattr("agentic.web.listing.MOST_COUNTED", 21)
    single(task(inc, approval=True), n=each(list(range(22)))).run(run_id="r")
    asked(to="legal")
    totals = {"": "23 open", "kind=approval": "22 matching", "run_id=r": "22 matching"}
    for query, total in (totals | {"q=approve": "21+ matching", "mine=1": "21+ matching"}).items():
        assert f"Inbox {total}" in words(client.get(f"/?{query}"))
    # The store's count would tell of requests that they may not see.
    approver = client_as(store, User("bo", can_decide=True, inbox_only=True))
    assert "Inbox 21+ open" in words(approver.get("/"))


def test_an_edit_deep_in_a_value_is_shown_alone(client):
    def ship(order: dict): ...

    order = {"to": {"street": "High St", "city": "Bonn"}, "lines": [{"n": 1}, {"n": 1}]}
    [request] = single(task(ship, approval=True), order=order).run().requests
    edited = {"to": {"street": "High St", "city": "Oslo"}, "lines": [{"n": 1}, {"n": True}]}
    HumanInterventionPortal().approve(request.id, {"order": edited}, by="ann")
    page = words(client.get("/decisions"))
    assert "Order, To, City Bonn → Oslo Order, Lines, 2, N 1 → yes By ann" in page
    assert "High St" not in page


def test_a_confirmation_covers_only_what_it_listed(client):
    first, second = asked(), asked()
    failed = single(task(lambda: 1 / 0, on_failure="ask")).run().requests[0].id
    form = {f"{id}.selected": "on" for id in (first, second, failed)} | {f"{first}.note": "own"}
    asks = words(client.post("/", data=form | {"do": "reject:selected"}))
    assert "Reject 2 requests?" in asks and "leaves out 1 selected request" in asks
    form |= {"do": "reject:confirmed", "reason": "shared"}
    assert "Reject 2 requests?" in client.post("/", data=form | {"confirmed": first}).text
    assert len((portal := HumanInterventionPortal()).pending()) == 3
    client.post("/", data=form | {"confirmed": ",".join(sorted([first, second]))})
    assert [portal.get(id).resolution["note"] for id in (first, second)] == [
        "own\nshared",
        "shared",
    ]


def test_a_confirmation_keeps_the_boxes_that_were_ticked(client):
    id = Charge().time_out().id
    form = {f"{id}.{box}": "on" for box in ("selected", "force", "discard")}
    page = client.post("/", data=form | {"do": "retry:selected"}).text
    assert all(f'name="{id}.{box}" checked' in page for box in ("force", "discard"))


def test_no_form_acts_under_another_name_than_its_page_shows(client, store):
    id = single(task(inc, approval=True), n=1).run(run_id="r").requests[0].id
    Holds().hold("pay")
    started(hourly(), store)
    for address in ("/", f"/requests/{id}", "/runs/r", "/holds", "/schedules"):
        forms = re.findall(
            r'(?s)<form (?!id="sign-out")[^>]*"post".*?</form>', client.get(address).text
        )
        assert forms and all('name="as" value="finance"' in form for form in forms)
    for address in ("/", f"/requests/{id}", "/runs/r/cancel", "/holds"):
        form = {"as": "on-call", "do": f"approve:{id}", "tag": "t"}
        assert client.post(address, data=form).status_code == 403
    assert len(HumanInterventionPortal().pending()) == len(Holds().list()) == 1


def test_signing_out(client_of, store):
    reader = client_of()
    reader.get("/?token=audit-0123456789abcdef")
    assert reader.post("/sign-out", headers={"sec-fetch-site": "cross-site"}).status_code == 403
    assert reader.get("/").status_code == 200
    assert reader.post("/sign-out").status_code == 303
    assert reader.get("/").status_code == 401
    assert "Sign out" not in client_as(store, User("bo")).get("/").text
    assert 'href="/bye">Sign out' in client_as(store, User("bo"), sign_out="/bye").get("/").text


@pytest.mark.parametrize("output", ["six words\nare one too many", None, {"n": [1.0, "\r"]}])
def test_a_refused_output_is_shown_and_may_be_accepted(client, output):
    plan, request = refused(output)
    assert request.refused == {"output": output}
    page = words(client.get("/"))
    assert "limit of 5 words" in page and "Accept the result" in page
    assert not isinstance(output, str) or "are one too many" in page
    assert client.post("/", data={"do": f"answer:{request.id}"}).status_code == 303
    assert repr(plan.run(run_id="summary").outputs["send_reply"]) == repr(output)


def test_a_refused_file_can_be_read_and_accepted(client):
    def draw() -> File:
        return File.of(b"sketch", name="a.txt")

    plan = single(task(draw, verify=lambda file: False, on_failure="ask"))
    [request] = plan.run(run_id="r").requests
    [address] = re.findall(r'"(/[^"]*/files/[^"]*)"', client.get("/").text)
    assert client.get(address).content == b"sketch"
    assert client.post("/", data={"do": f"answer:{request.id}"}).status_code == 303
    assert plan.run(run_id="r").status == "completed"


def test_a_suggestion_answers_only_when_it_is_sent(client):
    kept, dropped = (asked(list[str], suggest=["a", "b"]) for _ in range(2))
    assert client.post("/", data={"do": f"reject:{dropped}"}).status_code == 303
    client.post(f"/requests/{kept}", data={"do": f"answer:{kept}", f"{kept}.a0.1": "c"})
    assert HumanInterventionPortal().get(kept).resolution["value"] == ["a", "c"]


def test_only_editable_fields_have_controls(client):
    plan = single(task(lambda a, b: 1, approval=Approval(editable=["b"])), a="fixed", b=2)
    id = plan.run().requests[0].id
    page = client.get("/")
    assert re.findall(rf'name="{id}\.(p\d)"', page.text) == ["p1"]
    assert "A fixed" in words(page)


def test_a_budget_is_raised_on_its_card(client):
    plan, request = over_budget()
    id = request.id
    assert "Must be more than 120" in words(client.post("/", data={"do": f"approve:{id}"}))
    client.post("/", data={"do": f"approve:{id}", f"{id}.p0": "0500"})
    assert plan.run(run_id="costly").status == "completed"


def test_someone_with_only_the_inbox_is_shown_nothing_of_other_tasks(store):
    plan = Plan("p")
    source = plan.add("look_up", lambda: {"name": "bo", "salary": 4711})
    plan.add("q", ask("Well?"), name=source.output["name"])
    plan.run()
    Charge().time_out()
    assert "4711" in client_as(store, User("bo", True)).get("/").text
    client = client_as(store, User("ann", True, inbox_only=True))
    text = client.get("/").text
    assert "4711" not in text
    for address in re.findall(r'href="(/.*?)"', text):
        assert client.get(address).status_code == 200, address
    assert client.get("/decisions").status_code == client.get("/decisions.csv").status_code == 403

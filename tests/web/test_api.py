import re
from html import unescape
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from agentic import Plan, Runs, ask, each, task, wait_for
from tests.support import boom, echo, inc, single

APPROVED = single(task(inc, approval=True), n=1)


def test_approving_with_an_edit(client, client_of):
    APPROVED.run(run_id="r")
    [request] = client.get("/api/requests").json()
    path = f"/api/requests/{request['id']}"
    refused = client.post(f"{path}/approve", json={"parameters": {"n": "many"}})
    assert (refused.status_code, refused.json()["problems"][0]["path"]) == (422, "n")
    assert client.post(f"{path}/approve", json={"parameters": {"n": 5}, "note": "ok"}).is_success
    late = client_of("on-call").post(f"{path}/reject")
    assert late.status_code == 409
    assert "approved by finance" in late.json()["error"]
    assert client.get(path).json()["resolution"]["note"] == "ok"
    assert APPROVED.run(run_id="r").outputs == {"t": 6}


@pytest.mark.parametrize(
    "body",
    [
        b"[",
        b"[]",
        b"\xff",
        b'{"n": 2}',
        b'{"value": 2}',
        b'{"parameters": {"n": NaN}}',
        b'{"note": 1}',
        b'{"note": "\\ud800"}',
        b'{"note": "a", "note": "b"}',
        b"[" * 5000,
    ],
    ids=lambda body: repr(body[:30]),
)
def test_a_bad_body_approves_nothing(client, body):
    id = APPROVED.run().requests[0].id
    assert client.post(f"/api/requests/{id}/approve", content=body).status_code == 422
    assert client.get(f"/api/requests/{id}").json()["resolution"] is None


def test_answer_retry_skip_and_send(client):
    plan = Plan("p")
    plan.add("q", ask("How many?", schema={"type": "integer"}))
    plan.add("a", task(boom, on_failure="ask"))
    plan.add("w", wait_for("paid"))
    paths = {r.task_id: f"/api/requests/{r.id}" for r in plan.run(run_id="r").requests}
    assert client.post(paths["q"] + "/answer").status_code == 422
    assert client.post(paths["q"] + "/answer", json={"value": 3}).is_success
    assert client.post(paths["a"] + "/retry").is_success
    event = {"name": "paid", "value": 7, "key": "k"}
    assert [client.post("/api/runs/r/send", json=event).json()["sent"] for _ in "12"] == [1, 0]
    [again] = plan.run(run_id="r").requests
    assert client.post(f"/api/requests/{again.id}/skip").is_success
    assert plan.run(run_id="r").outputs == {"q": 3, "w": 7}
    assert client.post("/api/runs/r/cancel").status_code == 409


def test_unknown_ids_and_bad_queries(client):
    APPROVED.run(run_id="r")
    for path in ("requests/x", "runs/x", "runs/r/tasks/x", "runs/r/tasks/x/why", "runs/x/stream"):
        assert client.get(f"/api/{path}").status_code == 404, path
    for path in ("runs?limit=0", "runs?status=x", "runs/r?page=x", "runs/%00", "runs/r/tasks"):
        assert client.get(f"/api/{path}").status_code == 422, path
    for path in ("/?after=%00", "/?run_id=%00", "/runs?plan=%00", "/runs/r/tasks/%00", "/%ff"):
        assert client.get(path).status_code < 500, path


@pytest.mark.parametrize("run_id", ["a/events", "a/tasks/b", "5% [x]?#é", '"><script>x', ".."])
def test_every_link_works_and_text_stays_text_whatever_the_ids(client, run_id):
    markup, inner, plan = "<script>alert(1)</script>", Plan("inner"), Plan("<i>", goal="<i>")
    inner.add("say", task(echo, approval=True), value=inner.input["item"])
    plan.add("all", inner, item=each([{"k": "x/why", markup: markup}], key="k"))
    plan.add("bad", task(boom, on_failure="ask"))
    plan.add("ask", ask(markup), **{markup: markup})
    task_id = next(id for id in plan.run(run_id=run_id).tasks if id.endswith("/say"))
    queue, seen, text = ["/"], {"/"}, ""
    for address in queue:
        response = client.get(address)
        assert response.status_code == 200, address
        text += response.text if "html" in response.headers["content-type"] else ""
        found = set(map(unescape, re.findall(r'href="(/.*?)"', response.text))) - seen
        queue += found
        seen |= found
    assert "<script>" not in text
    assert "<i>" not in text
    assert "RuntimeError: boom" in text
    run = client.get("/runs").text.split('<td><a href="')[1].split('"')[0]
    assert client.get(f"/api{run}").json()["run_id"] == run_id
    path = f"/api{run}/tasks/{quote(task_id, safe='')}"
    assert path.removeprefix("/api") in seen
    assert client.get(path).json()["id"] == task_id
    assert "waiting for approval" in client.get(f"{path}/why").json()["answer"]
    assert client.get(f"/api{run}/tasks?step=all").json()["tasks"][0]["id"] == task_id
    assert client.post(f"/api{run}/cancel").json()["status"] == "cancelled"


def pages(client, address):
    while address:
        response = client.get(address)
        yield response.json()
        address = response.links.get("next", {}).get("url")


def test_lists_are_paged(client):
    ids = [APPROVED.run(run_id=f"r/{n}").run_id for n in range(5)]
    for name, expected in (("requests", ids), ("runs", ids[::-1])):
        found = [row["run_id"] for page in pages(client, f"/api/{name}?limit=2") for row in page]
        assert found == expected
    assert client.get("/api/runs/r/3").json()["run_id"] == "r/3"


def test_events_and_why_are_paged(client, store):
    plan = Plan("p")
    plan.add("last", echo, value=plan.add("all", inc, n=each(range(60))).output)
    plan.run(run_id="a/events")
    run = "/api/runs/a%2Fevents"
    stored = [event.to_dict() for event in Runs(store).events("a/events")]
    assert list(pages(client, f"{run}/events")) == [stored[:100], stored[100:]]
    assert list(pages(client, f"{run}/events?skip=3&limit={len(stored) - 3}")) == [stored[3:]]
    first, second = pages(client, f"{run}/tasks/last/why")
    assert (len(first["history"]), first["answer"]) == (100, second["answer"])
    told = [moment["record_id"] for moment in first["history"] + second["history"]]
    assert sorted(told) == sorted(record.id for record in Runs(store).why("a/events", "last"))
    for query in ("limit=1001", "skip=-1", f"skip={2**64}"):
        assert client.get(f"{run}/events?{query}").status_code == 422


def test_a_stream_gives_the_stored_events_and_resumes(client):
    single(inc, n=1).run(run_id="r")
    types = [event["type"] for event in client.get("/api/runs/r/events").json()]
    for skip in (0, 2):
        text = client.get("/api/runs/r/stream", headers={"last-event-id": str(skip)}).text
        assert re.findall("^event: (.*)", text, re.M) == [*types[skip:], "end"]


def test_holds_and_cancel_by_api_and_by_form(client):
    plan = single(task(inc, tags=["pay/eu"]), n=1)
    hold = client.post("/api/holds", json={"tag": "pay/eu"}).json()
    assert hold["by"] == "finance"
    assert plan.run(run_id="r").status == plan.run(run_id="s").status == "waiting"
    assert "is held by finance" in client.get("/runs/r").text
    assert client.post("/runs/s/cancel", data={"note": "no"}).status_code == 303
    released = client.post("/holds", data={"release": hold["record_id"]})
    assert released.headers["location"] == "/holds"
    assert [plan.run(run_id=id).status for id in "rs"] == ["completed", "cancelled"]
    client.post("/holds", data={"tag": "pay/eu"})
    assert [hold["tag"] for hold in client.get("/api/holds").json()] == ["pay/eu"]
    assert [client.post("/api/holds/pay/eu/release").status_code for _ in "12"] == [200, 404]


def test_metrics_pass_the_official_parser(client):
    plan = Plan(name := 'a "b" \\ c')
    plan.add("q", ask("Well?"))
    plan.run()
    families = text_string_to_metric_families(client.get("/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert values["agentic_runs", name, "waiting"] == 1
    assert values["agentic_open_requests", "question"] == 1
    assert values["agentic_open_requests", "approval"] == values[("agentic_holds",)] == 0

from decimal import Decimal

from agentic import Holds, Plan, each, task
from tests.support import inc, single


def test_a_task_page_leads_with_its_cause(client):
    plan = Plan("held")
    first = plan.add("first", task(inc, tags=["pay"]), n=1)
    plan.add("second", inc, n=first.output)
    Holds().hold("pay", by="finance", note="<b>audit")
    plan.run(run_id="r")
    head, rest = client.get("/runs/r/tasks/second").text.split("<h2>Input")
    assert "second has not started because first cannot start: pay is held by finance" in head
    assert "finance held pay, with the note &#34;&lt;b&gt;audit&#34;" in rest
    assert "<b>audit" not in head


def test_a_task_page_does_not_read_a_large_run(client, store, monkeypatch):
    single(inc, n=each(list(range(600)))).run(run_id="r")
    read, records = type(store).read, []
    monkeypatch.setattr(type(store), "read", lambda *a: (records.extend(r := read(*a)), r)[1])
    page = client.get("/runs/r/tasks/t[7]")
    assert page.status_code == 200 and "ran and completed" not in page.text
    assert len(records) < 5


def test_a_bad_decimal_is_refused_in_words(client):
    def pay(amount: Decimal) -> None: ...

    [request] = single(task(pay, approval=True), amount="1.50").run().requests
    edit = {"parameters": {"amount": "plenty"}}
    refused = client.post(f"/api/requests/{request.id}/approve", json=edit).json()
    assert refused["problems"] == [
        {"path": "amount", "message": "must be a number, such as 12 or 12.5"}
    ]

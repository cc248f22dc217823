from agentic import ask, task
from tests.undo.support import Hotels, decide, go


def test_the_pages_and_the_api_show_a_run_being_undone(client):
    hotels = Hotels()
    plan = hotels.trip(ask("Go?"), undo=task(hotels.cancel, approval=lambda p: p["hotel"] == "a"))
    go(plan)
    assert client.post("/api/runs/r/cancel", json={}).is_success
    result = go(plan)
    assert "undoing" in client.get("/runs/r").text
    assert "/runs/r" in client.get("/runs?status=undoing").text
    assert "Undone by" in client.get("/runs/r/tasks/b").text
    assert "Undone by" not in client.get("/runs/r/tasks/a").text
    assert "Undoes a" in client.get("/runs/r/tasks/a~undo").text
    assert client.get(f"/requests/{result.requests[0].id}").is_success
    decide(result, "approve")
    go(plan)
    assert client.get("/api/runs/r/tasks/a").json()["undone"]


def test_a_cancel_does_not_change_how_a_failed_run_ends(client):
    hotels = Hotels()
    go(hotels.trip(undo=task(hotels.cancel, approval=True)))
    refused = client.post("/api/runs/r/cancel", json={})
    assert refused.status_code == 409 and "ends as failed" in refused.text

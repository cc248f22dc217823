from urllib.parse import quote

from tests.schedules.support import hourly, started

NAME = "<b>eu/night ly</b>"


def test_the_api_lists_pauses_and_resumes(store, client, client_of):
    started(hourly(name=NAME), store)
    path = f"/api/schedules/{quote(NAME, safe='')}"
    assert client_of().get("/api/schedules").status_code == 401
    assert client_of("audit").post(f"{path}/pause").status_code == 403
    assert client.post(f"{path}/pause", json={"note": "x"}).json()["note"] == "paused by finance: x"
    assert [each["status"] for each in client.get("/api/schedules").json()] == ["paused"]
    assert client.post(f"{path}/resume", json={"when": 1}).status_code == 422
    assert client.post(f"{path}/resume").json()["status"] == "active"
    assert client.post("/api/schedules/nope/pause").status_code == 404
    assert "Pause" not in client_of("audit").get("/schedules").text

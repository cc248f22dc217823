from urllib.parse import quote

from agentic import Schedules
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


def test_pausing_and_resuming_in_a_browser(store, serve, browser):
    started(hourly(name=NAME), store)
    with browser.new_page() as page:
        page.goto(serve().link)
        page.get_by_role("link", name="Schedules").click()
        assert page.locator("h2").inner_text() == f"{NAME} active"
        page.get_by_label("Why").fill("<i>moving</i>")
        page.get_by_role("button", name="Pause").click()
        page.get_by_text("Paused by finance: <i>moving</i>").wait_for()
        assert Schedules(store).get(NAME).status == "paused"
        page.get_by_role("button", name="Resume").click()
        page.get_by_role("button", name="Pause").wait_for()
    assert Schedules(store).get(NAME).status == "active"

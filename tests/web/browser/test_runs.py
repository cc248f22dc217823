import threading

from playwright.sync_api import expect

from agentic import Runs
from tests.web.browsing import PHONE, assert_accessible
from tests.web.incidents import nightly, slow, tangle


def test_a_failed_run_is_found_and_resumed_on_a_phone(open_tab, store):
    tab = open_tab("/runs", viewport=PHONE, timezone_id="Asia/Tokyo")
    tab.get_by_label("Id starts with").fill("night")
    nightly().run({"day": "mon"}, run_id="night-1", store=store, check=False)
    expect(tab.locator("td time").first).to_be_visible()
    expect(tab.get_by_label("Id starts with")).to_have_value("night")
    expect(tab.get_by_label("Created from (Asia/Tokyo)")).to_be_visible()
    assert_accessible(tab)
    tab.get_by_role("link", name="night-1").click()
    expect(tab.locator("#failures")).to_contain_text("reading <b>mon</b>")
    assert_accessible(tab)
    tab.get_by_role("button", name="Resume").click()
    expect(tab.locator("#head")).to_contain_text("Resumed by finance")
    assert Runs(store).get("night-1").status == "queued"


def test_a_large_graph_fits_and_zooms(open_tab, store):
    tangle(40).run(run_id="r", store=store)
    tab = open_tab("/runs/r")
    box = tab.locator("#graph")
    fits = "it => it.scrollWidth == it.clientWidth && it.scrollHeight == it.clientHeight"
    assert box.evaluate(fits) and tab.locator(".node").first.bounding_box()["height"] > 55
    tab.get_by_role("button", name="Fit").click()
    assert box.bounding_box()["height"] < tab.viewport_size["height"]
    tab.get_by_role("button", name="Zoom in").dblclick()
    assert not box.evaluate(fits)
    tab.get_by_role("button", name="Fill the window").click()
    assert box.evaluate(fits)
    assert tab.locator("#drawing").bounding_box() == {"x": 0, "y": 0, **tab.viewport_size}


def test_a_running_task_shows_progress_and_its_time_goes_on(open_tab, store):
    plan = slow(gate := threading.Event())
    plan.submit(run_id="r", store=store)
    (thread := threading.Thread(target=lambda: plan.run(run_id="r", store=store))).start()
    try:
        lane = open_tab("/runs/r").locator("[data-lane=copy]")
        expect(lane).to_contain_text("3 of 10")
        expect(took := lane.locator(".took")).not_to_have_text(took.inner_text())
    finally:
        gate.set()
        thread.join()
    expect(lane.locator(".badge")).to_have_text("completed")

from agentic import Schedules
from tests.schedules.support import hourly, started

NAME = "<b>eu/night ly</b>"


def test_pausing_and_resuming(store, open_tab):
    started(hourly(name=NAME), store)
    tab = open_tab()
    tab.get_by_role("link", name="Schedules").click()
    tab.get_by_role("heading", name=f"{NAME} active").wait_for()
    tab.get_by_label("Reason").fill("<i>moving</i>")
    tab.get_by_role("button", name="Pause").click()
    tab.get_by_text("Paused by finance: <i>moving</i>").wait_for()
    assert Schedules(store).get(NAME).status == "paused"
    tab.get_by_role("button", name="Resume").click()
    tab.get_by_role("button", name="Pause").wait_for()
    assert Schedules(store).get(NAME).status == "active"

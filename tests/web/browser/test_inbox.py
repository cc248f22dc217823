"""The inbox as someone who does not code meets it."""

import re

import pytest
from playwright.sync_api import expect

from agentic import Holds, HumanInterventionPortal, each, task
from tests.schedules.support import hourly, started
from tests.support import inc, single
from tests.web.browsing import KEY, PHONE, assert_accessible
from tests.web.samples import Order, asked, one_of_each


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def stored(id):
    return HumanInterventionPortal().get(id).resolution


def approvals(count):
    plan = single(task(inc, approval=True), n=each(list(range(count))))
    return [request.id for request in plan.run().requests]


@pytest.mark.parametrize("options", [{"viewport": PHONE}, {"dark": True}])
def test_the_inboxs_pages_pass_axe(open_tab, options):
    one_of_each()
    tab = open_tab(**options)
    press(tab, "Add a row to Lines")
    tab.get_by_role("button", name="Answer", exact=True).first.click()
    expect(tab.get_by_label("Street").nth(1)).to_be_focused()
    tab.get_by_label("All", exact=True).check()
    press(tab, "Approve selected")
    expect(tab.locator(".confirm")).to_be_visible()
    assert_accessible(tab)
    tab.get_by_role("link", name="Decisions").click()
    expect(tab.locator(".past")).to_be_visible()
    assert_accessible(tab)
    tab.locator(".past a").click()
    expect(tab.locator(".closed")).to_be_visible()
    assert_accessible(tab)
    press(tab, "Sign out")
    expect(tab.get_by_role("button", name="Sign in")).to_have_css("font-weight", "600")
    assert_accessible(tab)


def test_the_pages_that_steer_a_run_pass_axe(open_tab, store):
    started(hourly(), store)
    single(task(inc, approval=True, tags=["payments"]), n=1).run(run_id="r")
    Holds().hold("payments")
    tab = open_tab(viewport=PHONE)
    inbox = tab.url
    for path in ("holds", "schedules", "runs", "runs/r", "runs/r/tasks/t"):
        tab.goto(inbox + path)
        assert_accessible(tab)


def test_pasted_text_is_stored_as_it_is(open_tab):
    id, tab, text = asked(str), open_tab(), "\n# Hello\n\n\t- one  \n\t- <two>\n"
    tab.get_by_label("Your answer").focus()
    tab.keyboard.insert_text(text)
    press(tab, "Answer")
    expect(tab.locator(".notice")).to_be_focused()
    assert stored(id)["value"] == text


def test_a_model_is_answered_without_json_and_the_draft_outlasts_a_link(open_tab):
    id, tab = asked(Order), open_tab(timezone_id="Asia/Kolkata")
    tab.get_by_label("Street").fill("1 Quay St")
    for number, item in enumerate(("jar", "lid", "jam")):
        press(tab, "Add a row to Lines")
        expect(tab.get_by_label("Item").nth(number)).to_be_focused()
        tab.keyboard.insert_text(item)
        tab.keyboard.press("Tab")
        tab.keyboard.insert_text(f"0{number + 2}")
    press(tab, "Remove Lines 2")
    expect(tab.get_by_label("Item")).to_have_count(2)
    tab.get_by_role("combobox", name="Payment").select_option(label="Bank")
    tab.get_by_label("IBAN").fill("X1")
    tab.get_by_label("express").check()
    tab.get_by_label("Deliver by").fill("2030-01-31")
    tab.get_by_label("Call at", exact=True).fill("2030-01-30T09:30")
    tab.get_by_role("link", name="Runs").click()
    tab.get_by_role("link", name="Inbox").click()
    expect(tab.get_by_label("IBAN")).to_have_value("X1")
    press(tab, "Answer")
    expect(tab.locator(".notice")).to_contain_text("finance answered")
    assert (
        Order(**stored(id)["value"]).model_dump()
        == Order(
            address={"street": "1 Quay St"},
            lines=[{"item": "jar", "quantity": 2}, {"item": "jam", "quantity": 4}],
            extras=["express"],
            due="2030-01-31",
            remark=None,
            call_at="2030-01-30T09:30:00+05:30",
            payment={"kind": "bank", "iban": "X1"},
        ).model_dump()
    )


def test_an_edit_outlasts_the_network_and_the_session(open_tab):
    [id], tab = approvals(1), open_tab()
    tab.get_by_label("N", exact=True).fill("80")
    tab.context.set_offline(True)
    press(tab, "Approve")
    expect(tab.locator("#trouble")).to_contain_text("did not answer")
    tab.context.set_offline(False)
    tab.context.clear_cookies()
    press(tab, "Approve")
    tab.get_by_role("link", name="Sign in").click()
    tab.get_by_label("Token").fill(f"finance{KEY}")
    press(tab, "Sign in")
    expect(tab.locator(".diff:visible")).to_have_text("0 → 80")
    press(tab, "Approve")
    expect(tab.locator(".notice")).to_contain_text("finance approved")
    assert stored(id)["edits"] == {"n": 80}
    assert tab.evaluate("sessionStorage.length") == 0


def test_a_tab_never_decides_as_someone_else(open_tab):
    [id], tab = approvals(1), open_tab()
    tab.get_by_label("N", exact=True).fill("80")
    tab.context.new_page().goto(f"{tab.url}?token=on-call{KEY}")
    press(tab, "Approve")
    expect(tab.locator("#trouble")).to_contain_text("on-call is signed in now")
    tab.get_by_role("link", name="Go on as on-call").click()
    expect(tab.locator(".who")).to_have_text("on-call")
    expect(tab.get_by_label("N", exact=True)).to_have_value("0")
    assert stored(id) is None
    tab.wait_for_load_state()  # It is the page's script that forgets the drafts.
    press(tab, "Sign out")
    expect(tab.get_by_label("Token")).to_be_visible()
    assert (tab.context.cookies(), tab.evaluate("sessionStorage.length")) == ([], 0)


def test_an_open_inbox_tells_the_truth_about_what_arrives(open_tab):
    tab = open_tab()
    approvals(25)
    expect(tab.locator("#total")).to_have_text("25 open")
    expect(tab.locator(".request")).to_have_count(20)
    tab.get_by_role("link", name="More requests").click()
    expect(tab.locator(".request")).to_have_count(5)
    tab.get_by_label("Note").first.fill("over budget")
    tab.get_by_label("All", exact=True).check()
    press(tab, "Reject selected")
    expect(tab.get_by_label("Reason")).to_have_value("over budget")
    press(tab, "Reject 5 requests")
    expect(tab.locator("#total")).to_have_text("20 open")
    expect(tab.locator(".request")).to_have_count(20)
    expect(tab).not_to_have_url(re.compile("after"))
    notes = [one.resolution["note"] for one in HumanInterventionPortal().history()]
    assert notes == ["over budget"] * 5

import re

from playwright.sync_api import expect

from agentic import Holds, HumanInterventionPortal, Plan, each, task
from examples.refund import refund
from tests.support import inc, single
from tests.unknown import Charge
from tests.web.test_streams import PLAN


def test_a_refund_from_the_inbox_to_completion(open_tab, serve, tmp_path):
    inbox = open_tab(link=serve().link)
    refund.submit({"order_id": "A-17"}, run_id="refund/A%2F17")
    expect(amount := inbox.get_by_label("amount")).to_have_value("249.90")
    run = open_tab("/runs/refund%2FA%252F17")
    expect(node := run.locator("[data-step=pay]")).to_have_attribute("data-status", "waiting")
    run.evaluate("window.neverReloaded = true")

    amount.fill("plenty")
    inbox.get_by_label("Note").fill("less shipping")
    inbox.get_by_role("button", name="Approve").click()
    expect(inbox.locator(".field:has([aria-invalid]) .error")).to_contain_text("Enter a number")
    expect(amount).to_have_value("plenty")
    expect(amount).to_be_focused()
    assert not (tmp_path / "ledger.txt").exists()

    amount.fill("200")
    expect(inbox.locator(".diff:visible")).to_have_text("249.90 → 200")
    inbox.keyboard.press("Tab")
    inbox.keyboard.press("Tab")
    inbox.keyboard.press("Enter")
    expect(inbox.locator(".notice")).to_contain_text(
        re.compile("finance approved.*less shipping", re.S)
    )

    expect(node).to_have_attribute("data-status", "completed")
    expect(run.locator("h1")).to_contain_text("completed")
    assert run.evaluate("window.neverReloaded")
    assert re.fullmatch(r"A-17 200\.00 \S+\n", (tmp_path / "ledger.txt").read_text())
    node.click()
    expect(run.locator("#input")).to_contain_text("Version 2 by finance")


def test_live_updates_keep_what_is_typed_and_move_nothing(open_tab):
    plan, portal = single(task(inc, approval=True), n=each([1, 2])), HumanInterventionPortal()
    first, second = (request.id for request in plan.run().requests)
    tab = open_tab(viewport={"width": 360, "height": 1400})
    field, button = tab.locator(f"[name='{second}.p0']"), tab.locator(f"#r{second} .primary")
    field.fill("7")
    field.press("Enter")
    place = button.bounding_box()
    portal.reject(first, by="on-call")
    plan.run()
    expect(tab.locator(f"#r{first} .state")).to_contain_text("on-call rejected")
    expect(tab.locator(".request")).to_have_count(4)
    expect(field).to_have_value("7")
    expect(field).to_be_focused()
    assert button.bounding_box() == place
    assert len(portal.pending()) == 3
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_without_scripts_only_the_touched_field_is_an_edit(open_tab):
    def send(maybe: str | None, **others):
        return 1

    given = {"crlf": "a\r\nb", "lines": "\na\n", "spaces": " a ", "empty": "", "long": "x" * 70}
    given |= {"float": 1.0, "tiny": 1e-7, "huge": 2**62, "maybe": None, "flag": True, "to": "a"}
    given |= {
        "nested": {"a": ["\r", None]},
        "nul": "\0",
        "large": "x" * 30_000,
        "tag": "</textarea>\n",
    }
    id = single(task(send, approval=True), **given).run().requests[0].id
    tab = open_tab(java_script_enabled=False)
    tab.get_by_label("To", exact=True).fill("b")
    tab.get_by_role("button", name="Show changes").click()
    expect(tab.locator(".diff:visible")).to_have_text("a → b")
    tab.get_by_role("button", name="Approve").click()
    expect(tab.locator(".notice")).to_contain_text("finance approved")
    assert HumanInterventionPortal().get(id).resolution["edits"] == {"to": "b"}


def test_requests_that_arrive_later_can_be_decided_together(open_tab):
    tab, plan = open_tab(), single(task(inc, approval=True), n=1)
    together = tab.get_by_role("button", name="Approve selected")
    plan.run()
    place = tab.locator(".primary").bounding_box()
    expect(together).to_be_hidden()
    plan.run()
    expect(together).to_be_visible()
    assert tab.locator(".primary").first.bounding_box() == place
    tab.get_by_label("All", exact=True).check()
    expect(tab.get_by_role("button", name="Retry selected")).to_be_hidden()
    together.click()
    tab.get_by_role("button", name="Approve 2 requests").click()
    expect(tab.locator(".notice")).to_have_count(2)
    assert HumanInterventionPortal().pending() == []


def test_long_values_stay_on_a_phones_screen_and_every_step_is_drawn(open_tab):
    plan = Plan("wide")
    for number in range(12):
        plan.add(f"s{number}", task(lambda a, b: 1, approval=True), a="W" * 200, b=["W" * 200])
    plan.run(run_id="wide")
    for path in ("/", "/runs/wide/tasks/s0", "/runs/wide"):
        tab = open_tab(path, viewport={"width": 360, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
    assert tab.locator("#graph").evaluate("box => box.scrollHeight == box.clientHeight")


def test_a_card_closed_elsewhere_shows_the_edit_and_keeps_what_was_typed(open_tab):
    id = single(task(inc, approval=True), n=249).run().requests[0].id
    tab = open_tab()
    tab.get_by_label("N", exact=True).fill("100")
    HumanInterventionPortal().approve(id, {"n": 80}, by="on-call")
    expect(tab.locator(".outcome")).to_contain_text("80 edited from 249")
    expect(tab.locator(".unsent").get_by_label("N", exact=True)).to_have_value("100")
    expect(tab.locator(".unsent")).to_be_visible()


def test_an_unknown_card_takes_the_output_and_enter_decides_nothing(open_tab):
    id, tab, asked = Charge().time_out().id, open_tab(), []
    tab.get_by_label("Your answer").fill("249")
    tab.get_by_label("Note").fill("seen at the bank")
    for label in ("amount", "Your answer"):
        tab.get_by_label(label).press("Enter")
    tab.once("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    tab.evaluate("location.reload()")
    tab.get_by_role("button", name="Retry", exact=True).click()
    expect(tab.locator(".error")).to_contain_text("Retry would drop the answer")
    tab.locator(".primary").click()
    expect(tab.locator(".notice")).to_contain_text("finance answered")
    made = HumanInterventionPortal().get(id).resolution
    assert (made["value"], made["note"], asked) == (249, "seen at the bank", ["beforeunload"])


def test_a_misspelt_hold_is_mended_and_a_page_lifts_only_what_it_showed(open_tab):
    single(task(inc, tags=["payments"]), n=1).run()
    tab = open_tab("/holds")
    tab.get_by_label("Tag").fill("Payments")
    tab.get_by_label("Reason").fill("outage")
    tab.get_by_role("button", name="Hold", exact=True).click()
    expect(tab.locator("main").get_by_role("alert")).to_contain_text("no stored plan")
    tab.get_by_role("button", name="Hold payments").click()
    expect(release := tab.get_by_role("button", name=re.compile("Release pay"))).to_be_visible()
    assert Holds().list()[1].note == "outage"
    Holds().hold("payments", by="audit", note="fraud")
    release.click()
    expect(tab.locator("main")).to_contain_text("payments is held by audit")
    assert [(h.tag, h.by) for h in Holds().list()] == [
        ("Payments", "finance"),
        ("payments", "audit"),
    ]


def test_a_late_result_appears_on_the_open_card(open_tab):
    request = (charge := Charge()).time_out()
    tab = open_tab()
    tab.get_by_label("Note").fill("asking the bank")
    charge.end_late(request)
    expect(tab.locator(".late")).to_contain_text(re.compile(r"It finished.*1249", re.S))
    expect(tab.get_by_label("Force a retry")).to_have_count(0)
    expect(tab.get_by_label("Note")).to_have_value("asking the bank")


def test_selecting_all_forces_nothing(open_tab):
    id = Charge().time_out().id
    single(task(inc, approval=True), n=1).run()
    tab = open_tab()
    tab.get_by_label("All", exact=True).check()
    expect(force := tab.get_by_label("Force a retry")).not_to_be_checked()
    force.check()
    tab.get_by_role("button", name="Retry", exact=True).click()
    expect(tab.locator(".notice")).to_contain_text("by force")
    assert HumanInterventionPortal().get(id).resolution["force"] is True


def test_a_budget_is_shown_and_raised(open_tab):
    [request] = PLAN.run(run_id="r", budget={"usd": 1}).requests
    tab = open_tab()
    tab.get_by_role("button", name="Approve", exact=True).last.click()
    tab.get_by_text("must be more than 1.5").first.wait_for()
    tab.get_by_role("textbox", name="usd").fill("2.5")
    tab.locator(f'button[value="approve:{request.id}"]').click()
    tab.get_by_text("finance approved").wait_for()
    tab.get_by_role("link", name="Runs").click()
    tab.get_by_role("link", name="r", exact=True).click()
    assert tab.inner_text("#spent") == "Spent 1.5 of 2.5 usd"
    assert PLAN.run(run_id="r").status == "completed"

"""The expense example in a browser, mounted under a prefix, on each database."""

import csv
from datetime import timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from agentic import HumanInterventionPortal
from agentic.stores import SqliteStore
from agentic.testing import VirtualClock
from examples import expenses
from tests.postgres.conftest import server  # noqa: F401
from tests.web.browsing import KEY, PHONE, assert_accessible


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, store_path):
    if request.param == "sqlite":
        opened = SqliteStore(store_path, clock=VirtualClock())
    else:
        url = request.getfixturevalue("server").url()
        from agentic.stores.postgres import PostgresStore

        opened = PostgresStore(url, clock=VirtualClock())
    with opened:
        yield opened


@pytest.fixture
def prefix():
    return "/company/ops"


def test_a_claim_goes_to_the_right_people(store, open_tab):
    def claim(run_id, amount):
        given = {"claimant": "ann", "amount": amount, "purpose": run_id}
        return expenses.expenses.run(given, run_id=run_id, store=store)

    [taxi], [laptop] = claim("taxi", 80).requests, claim("laptop", 2400).requests
    assert (taxi.to, laptop.to) == (["leads"], ["finance"])
    claimant, lead = open_tab(user="ann"), open_tab(user="bo", viewport=PHONE)
    expect(claimant.locator(".empty")).to_be_visible()
    assert claimant.goto(f"{claimant.url}requests/{taxi.id}").status == 404

    expect(lead.locator("h2")).to_have_text("Pay ann 80.00?")
    expect(lead.locator(".audience")).to_contain_text("For leads, but not ann.")
    expect(lead.locator(".request [data-original]")).to_have_count(2)  # the amount and the note
    expect(lead.get_by_role("link")).to_have_text(["Inbox"])
    assert_accessible(lead)
    lead.get_by_label("Amount").fill("8000")
    lead.get_by_role("button", name="Approve", exact=True).click()
    expect(lead.locator(".notice")).to_contain_text("bo approved")
    [raised] = claim("taxi", 80).requests
    assert raised.to == ["finance"]

    director = open_tab(user="di")
    expect(director.locator(".empty")).to_be_visible()
    store.clock.advance(timedelta(days=1))
    assert claim("laptop", 2400).requests[0].reminders == 1
    store.clock.advance(timedelta(days=2))
    card = director.locator(f"#r{raised.id}")
    expect(card).to_contain_text("Escalated to directors")
    expect(card.locator(".earlier")).to_contain_text("bo changed: Amount 80 → 8000")
    card.get_by_label("Amount").fill(" 080.50 ")
    card.get_by_label("Note").fill("=with the tip")
    card.get_by_role("button", name="Approve").click()
    expect(director.locator("#total")).to_have_text("1 open")
    director.get_by_role("button", name="Approve", exact=True).click()
    expect(director.locator("#total")).to_have_text("0 open")
    assert claim("laptop", 2400).outputs == {"pay": "paid ann 2400.00 for laptop"}
    assert len(HumanInterventionPortal(store).history(by="di")) == 2

    director.get_by_role("button", name="Sign out").click()
    director.get_by_label("Token").fill(f"audit{KEY}")
    director.keyboard.press("Enter")
    director.get_by_role("link", name="Decisions").click()
    director.get_by_label("From").fill("2030-01-02")
    director.get_by_label("To (UTC)").fill("2030-01-31")
    director.get_by_role("button", name="Filter").click()
    expect(director.locator(".past > li")).to_have_count(2)
    with director.expect_download() as download:
        director.get_by_role("link", name="Download as CSV").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [(row["run"], row["notes"]) for row in rows] == [
        ("laptop", ""),
        ("taxi", "di: =with the tip"),
    ]


def test_the_example_is_short():
    assert len([line for line in Path(expenses.__file__).read_text().splitlines() if line]) < 30

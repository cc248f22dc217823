import json

import pytest
from fastapi.testclient import TestClient

from agentic import HumanInterventionPortal
from examples.refund_service import PAYOUTS, create_app, sign
from tests.support import until

KEY = "a key for tests"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def client():
    with TestClient(create_app(KEY)) as client:
        yield client


def submit(client, amount, order_id="A-17"):
    return client.post("/refunds", json={"order_id": order_id, "amount": amount})


def deliver(client, key=KEY, **changes):
    body = json.dumps({"id": "evt-1", "order_id": "A-17", "status": "settled"} | changes).encode()
    return client.post("/webhooks/payment", content=body, headers={"X-Signature": sign(key, body)})


def wait_until(client, status, step=None):
    def is_there():
        run = client.get("/refunds/A-17").json()
        return (run["steps"].get(step) if step else run["status"]) == status

    until(is_there)


def payouts():
    return [line.split()[:2] for line in PAYOUTS.read_text().splitlines()]


def test_the_script_takes_one_refund_to_its_end(user):
    assert "'status': 'completed'" in user.python(user.examples / "refund_service.py").stdout


def test_repeated_requests_and_webhooks_count_once(client):
    assert [submit(client, "18.50").status_code for _ in range(2)] == [202, 202]
    assert submit(client, "19.00").status_code == 409
    wait_until(client, "waiting", "wait_for")
    assert deliver(client).json() == {"is_new": True}
    wait_until(client, "completed")
    assert deliver(client).json() == {"is_new": False}
    assert payouts() == [["A-17", "18.50"]]


def test_a_large_refund_waits_for_approval_across_a_restart():
    with TestClient(create_app(KEY)) as client:
        submit(client, "250")
        wait_until(client, "waiting", "pay")
    assert not PAYOUTS.exists()
    portal = HumanInterventionPortal()
    portal.approve(portal.pending()[0].id, by="finance")
    with TestClient(create_app(KEY)) as client:
        deliver(client, status="declined")
        wait_until(client, "failed")
    assert payouts() == [["A-17", "250.00"]]


def test_bad_requests_are_refused_and_use_up_nothing(client):
    assert submit(client, "-1").status_code == submit(client, "1", "a\nb").status_code == 422
    assert client.get("/refunds/A-17").status_code == deliver(client).status_code == 404
    submit(client, "5")
    assert deliver(client, key="another key").status_code == 401
    assert client.post("/webhooks/payment", content=b"{}").status_code == 401
    assert deliver(client, status="perhaps").status_code == 422
    assert deliver(client).json() == {"is_new": True}
    wait_until(client, "completed")


def test_it_does_not_start_without_a_key(monkeypatch):
    monkeypatch.delenv("PAYMENT_WEBHOOK_SECRET", raising=False)
    with pytest.raises(SystemExit, match="PAYMENT_WEBHOOK_SECRET"):
        create_app()

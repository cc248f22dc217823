"""Outside plans too, a `timedelta` stands for seconds."""

import threading
from datetime import timedelta

import pytest

from agentic import InputError, PlanError, Subscription, WebhookNotifier
from agentic.connectors import http

MINUTE = timedelta(minutes=1)


def test_an_api_takes_them():
    shop = http("https://a.example", cache=MINUTE, timeout=MINUTE)
    assert (shop.cache, shop.timeout) == (60, 60)
    with pytest.raises(PlanError, match="timeout"):
        http("https://a.example", timeout=-MINUTE)


def test_subscriptions_take_them():
    stop = threading.Event()
    stop.set()
    WebhookNotifier("https://a.example", timeout=MINUTE).close()
    with Subscription(None, "name", print) as subscription:
        subscription.follow(stop, MINUTE, 60)
        with pytest.raises(InputError):
            subscription.follow(stop, MINUTE, 59)

import email
import email.policy
import json
import logging
import os
import socket
import threading
import time
import traceback
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
from aiosmtpd.controller import Controller
from apprise.plugins.discord import NotifyDiscord
from click.testing import CliRunner

from agentic import (
    DeliveryError,
    HumanInterventionPortal,
    InputError,
    Runs,
    RunWorker,
    WebhookNotifier,
    ask,
)
from agentic.cli import main
from agentic.stores import MemoryStore
from agentic.testing import VirtualClock
from tests.support import single

SECRET = "T0KEN"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append((self.headers["Idempotency-Key"], body))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == "hang":
            self.server.over.wait(30)
        elif status != "drop":
            self.send_response(status, self.path)
            self.send_header("Location", self.path)
            self.send_header("Retry-After", self.server.retry_after)
            self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def hook(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses, server.over = [], [], threading.Event()
        server.retry_after = "7"
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.over.set()
        server.shutdown()


def open_request(question="Ship?", store=None, **parameters):
    return single(ask(question), **parameters).run(store=store).requests[0]


def keys(hook):
    return [key for key, _ in hook.posts]


@pytest.mark.parametrize("status", [500, 503, 429, 404, 307, "drop", "hang"])
def test_an_outage_loses_nothing_and_shows_the_url_nowhere(hook, status, caplog, store_path):
    caplog.set_level(logging.DEBUG)
    first, second = open_request(), open_request()
    hook.statuses = [status]
    timeout = 0.3 if status == "hang" else 30
    with WebhookNotifier(hook.url, timeout=timeout) as down, pytest.raises(DeliveryError) as caught:
        down.poll()
    assert caught.value.retry_after == (7 if isinstance(status, int) else 0)
    with WebhookNotifier(hook.url) as notifier:
        assert (notifier.poll(), notifier.poll()) == (2, 0)
    assert keys(hook) == [first.id, first.id, second.id]
    assert hook.posts[-1][1]["request"] == second.to_dict()
    assert caught.value.__context__ is None
    shown = [*traceback.format_exception(caught.value), caplog.text, repr(notifier)]
    assert SECRET not in "".join(shown)
    assert SECRET.encode() not in store_path.read_bytes()


def test_a_wait_that_is_given_as_a_date_is_honoured(hook):
    open_request()
    hook.statuses, hook.retry_after = [429], formatdate(time.time() + 86_400, usegmt=True)
    with WebhookNotifier(hook.url) as notifier, pytest.raises(DeliveryError) as caught:
        notifier.poll()
    assert caught.value.retry_after == 3600


def test_closed_and_refused_requests_are_reported_and_block_nothing(hook, caplog):
    caplog.set_level(logging.INFO, "agentic")
    closed, refused, large, fine = (open_request().id for _ in range(4))
    HumanInterventionPortal().reject(closed)
    hook.statuses = [400, 400, 413]
    with WebhookNotifier(hook.url) as notifier:
        assert (notifier.poll(), notifier.skipped, notifier.refused) == (2, 1, [refused])
    assert keys(hook) == [refused, f"{refused}-short", large, f"{large}-short", fine]
    assert hook.posts[3][1]["request"] == {"id": large, "kind": "question"}
    assert [record.levelname for record in caplog.records] == ["INFO", "ERROR", "WARNING", "INFO"]


def test_a_payload_that_keeps_breaking_the_endpoint_gives_way_to_its_id(hook):
    store = MemoryStore(clock=VirtualClock())
    id = open_request(store=store).id
    hook.statuses = [500]
    store.clock.advance(600)
    with WebhookNotifier(hook.url, store=store) as notifier:
        assert (notifier.poll(), keys(hook)) == (1, [id, f"{id}-short"])


def test_slack_text_is_inert_and_long_text_is_cut(hook):
    request = open_request("<!channel> <https://a.example|pay>\nnow", a="&" * 300_000)
    for format in ("slack", "json"):
        with WebhookNotifier(hook.url, format) as notifier:
            notifier.poll()
    (_, slack), (_, plain) = hook.posts
    text = slack["text"]
    assert slack["blocks"][0]["text"] == {"type": "plain_text", "text": text, "emoji": False}
    assert "&lt;!channel&gt; &lt;https://a.example|pay&gt;\\nnow" in text
    assert (len(text) <= 3000, "<" in text, slack["mrkdwn"]) == (True, False, False)
    assert f"&amp; [...cut]\nTo decide: agentic answer|reject {request.id}" in text
    assert (plain["cut"], plain["request"]["run_id"]) == (True, request.run_id)
    assert len(json.dumps(plain)) < 4000


@pytest.mark.parametrize("url", [SECRET, f"ftp://a/{SECRET}", f"http://a:{SECRET}/", None])
def test_a_bad_url_is_not_quoted(url):
    with pytest.raises(InputError) as caught:
        WebhookNotifier(url)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_the_command(hook, monkeypatch):
    def notify(*args):
        result = CliRunner().invoke(main, ["notify", *args], catch_exceptions=False)
        assert SECRET not in result.output
        return result

    request = open_request()
    monkeypatch.delenv("AGENTIC_WEBHOOK_URL", raising=False)
    assert notify("--once").exit_code == 2
    monkeypatch.setenv("AGENTIC_WEBHOOK_URL", hook.url)
    hook.statuses = [503]
    failed = notify("--once", "--slack")
    assert (failed.exit_code, "HTTP 503" in failed.stderr) == (1, True)
    done = notify("--once", "--slack", "--json")
    assert json.loads(done.stdout) == {"posted": 1, "skipped": 0, "refused": [], "error": None}
    assert request.id in hook.posts[-1][1]["blocks"][0]["text"]["text"]


def test_a_local_webhook_is_reached_without_the_proxy(hook, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as silent_proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{silent_proxy.server_port}")
        open_request(store=(store := MemoryStore()))
        with WebhookNotifier(hook.url, store=store, timeout=5) as notifier:
            assert notifier.poll() == len(hook.posts) == 1


def test_reminders_have_new_keys_and_reach_only_their_people(hook):
    store = MemoryStore(clock=VirtualClock())
    plan = single(ask("Ship?", to="leads", remind=60, escalate_after=90, escalate_to="Board"))
    id = plan.run(store=store, run_id="r").requests[0].id
    open_request(store=store)
    for seconds in (60, 30):
        store.clock.advance(seconds)
        plan.run(store=store, run_id="r")
    for to in ("leads", "board", "others"):
        with WebhookNotifier(hook.url, store=store, to=to, link="https://a.example/ops/") as one:
            one.poll()
    assert keys(hook) == [id, f"{id}-reminder-1", f"{id}-reminder-2", f"{id}-reminder-2"]
    body = hook.posts[-1][1]
    assert (body["event"], body["text"][:10]) == ("intervention_reminded", "Escalated:")
    assert body["link"] == f"https://a.example/ops/requests/{id}"
    assert body["text"].endswith(body["link"])


def test_each_failure_of_a_run_is_posted_if_asked_for(hook):
    plan = single(lambda: 1 / 0)
    command = ["notify", "--url", hook.url, "--once", "--slack", "--link", "https://a.example"]
    for more in ([], ["--runs"], ["--runs"]):
        plan.run(run_id="é/<1>", check=False)
        assert CliRunner().invoke(main, [*command, *more]).exit_code == 0
    assert len(set(keys(hook))) == len(keys(hook)) == 2
    details, link = (block["text"]["text"] for block in hook.posts[0][1]["blocks"])
    assert ("ZeroDivisionError" in details, "<" in details) == (True, False)
    assert link == "<https://a.example/runs/%C3%A9%2F%3C1%3E|Open the run>"


@pytest.mark.parametrize(
    "link", ["a.example", "http://a.example/?token=abc", "http://a.example/|x"]
)
def test_a_link_is_a_plain_address(hook, link):
    with pytest.raises(InputError, match="link"):
        WebhookNotifier(hook.url, link=link)


def test_text_mentions_nobody_in_a_chat_of_apprises(hook):
    open_request("@everyone <!channel> [pay](https://a.example) ||hidden|| ~~1~~0")
    with WebhookNotifier(hook.url.replace("http", "json")) as notifier:
        assert notifier.poll() == 1
    message = hook.posts[0][1]["message"]
    assert "everyone" in message
    assert not any(markup in message for markup in ("@everyone", "<!", "](", "||", "~~"))


class Mailbox:
    def __init__(self):
        self.mails, self.replies = [], ["451 try later"]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("gone@"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.replies:
            return self.replies.pop()
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.mails.append((envelope.rcpt_tos, mail))
        return "250 OK"


@pytest.fixture
def box():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Controller(box := Mailbox(), "127.0.0.1", port)
    server.start()
    box.port = port
    yield box
    server.stop()


def test_email_goes_through_a_real_smtp_server_and_survives_its_outage(box, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.ERROR, "mail.log")
    url = f"mailto://127.0.0.1:{box.port}?from={SECRET}@a.example&to=leads@a.example&mode=insecure"
    request = open_request("Pay Zoë <b>now</b>?\nBcc: x@a.example", amount=80)
    with WebhookNotifier(url, link="https://a.example") as notifier:
        with pytest.raises(DeliveryError, match=request.id):
            notifier.poll()
        assert (notifier.poll(), notifier.poll()) == (1, 0)
    [(recipients, mail)] = box.mails
    assert (recipients, request.run_id in mail["subject"]) == (["leads@a.example"], True)
    text = mail.get_body(("plain",)).get_content()
    for told in ("Pay Zoë <b>now</b>?", "amount = 80", f"https://a.example/requests/{request.id}"):
        assert told in text
    assert mail.get_body(("html",)) is None
    assert SECRET not in caplog.text


def test_a_recipient_that_is_gone_neither_repeats_a_notice_nor_blocks_the_next(box, caplog):
    store, box.replies = MemoryStore(clock=VirtualClock()), []
    url = f"mailto://127.0.0.1:{box.port}?from=o@a.example&to=ann@a.example,gone@a.example"
    first, second = (open_request(store=store) for _ in range(2))
    with WebhookNotifier(f"{url}&mode=insecure", store=store) as notifier:
        for _ in range(2):
            with pytest.raises(DeliveryError):
                notifier.poll()
        store.clock.advance(600)
        assert notifier.poll() == 2
    assert [mail["subject"].split()[-1] for _, mail in box.mails] == [first.run_id, second.run_id]
    assert caplog.text.count("only some of its recipients") == 2


@pytest.mark.parametrize("between", [",", " ", "; "])
def test_several_urls_are_refused(between):
    with pytest.raises(InputError, match="one URL"):
        WebhookNotifier(between.join(["json://127.0.0.1/a", "json://127.0.0.1/b"]))


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_is_no_delivery_to_apprise(hook, status, caplog):
    caplog.set_level(logging.DEBUG)
    open_request()
    hook.statuses = [status]
    with WebhookNotifier(hook.url.replace("http", "json")) as notifier:
        with pytest.raises(DeliveryError):
            notifier.poll()
        assert notifier.poll() == 1
    assert SECRET not in caplog.text


@pytest.mark.parametrize(("query", "expected"), [("", (25, 25)), ("?rto=2", (25, 2))])
def test_apprise_gets_the_timeout_and_its_clients_log_nothing(monkeypatch, caplog, query, expected):
    def post(method, url, timeout, **options):
        calls.append((timeout, threading.current_thread()))
        for client in clients:
            client.error(SECRET)
        raise requests.Timeout

    calls, names = [], ("requests_oauthlib.oauth1_auth", "urllib3.util.retry")
    clients = list(map(logging.getLogger, names))
    monkeypatch.setattr(requests, "request", post)
    open_request()
    with WebhookNotifier(f"json://127.0.0.1{query}", timeout=25) as n, pytest.raises(DeliveryError):
        n.poll()
    assert (calls, SECRET in caplog.text) == ([(expected, threading.current_thread())], False)


@pytest.mark.parametrize("letter", "x@*")
@pytest.mark.parametrize("query", ["", "?format=markdown"])
def test_a_long_notice_fits_its_service_and_keeps_its_link(hook, monkeypatch, letter, query):
    monkeypatch.setattr(NotifyDiscord, "notify_url", hook.url)
    request = open_request(**dict.fromkeys("abcd", letter * 800))
    with WebhookNotifier(f"discord://1/token{query}", link="https://a.example") as notifier:
        assert notifier.poll() == 1
    [(_, body)] = hook.posts
    text = body["embeds"][0]["description"] if query else body["content"]
    assert len(text) <= 2000
    assert text.replace("\\", "").endswith(f"https://a.example/requests/{request.id}")


def test_stuck_runs_are_posted_once_and_together(hook, store_path):
    plan = single(ask("Ship?", to="leads"))
    for run_id in "abc":
        plan.submit(run_id=run_id)
    plan.submit(run_id="later", not_before=3600)

    def poll(runs=True):
        with WebhookNotifier(hook.url, runs=runs, to="nobody") as notifier:
            return notifier.poll()

    hook.statuses = [503]
    with pytest.raises(DeliveryError):
        poll()
    assert (poll(runs=False), poll(), poll(), len(set(keys(hook)))) == (0, 1, 0, 1)
    body = hook.posts[-1][1]
    assert (body["event"], body["run"]["others"]) == ("run_stuck", ["b", "c"])
    assert body["run"]["stuck"] == Runs().get("a").stuck
    assert "no live worker has the plan" in body["text"]

    RunWorker([plan]).run_until_idle()
    assert poll() == 0
    HumanInterventionPortal().answer(Runs().get("b").requests[0].id, True, by="leads")
    assert (poll(), poll(), hook.posts[-1][1]["run"]["run_id"]) == (1, 0, "b")


def test_a_follower_does_not_look_for_stuck_runs_at_every_poll(hook):
    class Stop(threading.Event):
        def wait(self, seconds):
            single(ask("Ship?")).submit()
            if len(Runs().list()) == 4:
                self.set()

    single(ask("Ship?")).submit()
    with WebhookNotifier(hook.url, runs=True) as notifier:
        notifier.follow(Stop())
    assert len(hook.posts) == 1

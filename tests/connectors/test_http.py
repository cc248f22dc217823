import gzip
import json
import logging
import socket
import threading
import time
import tracemalloc
from base64 import b64encode
from concurrent.futures import ProcessPoolExecutor
from email.utils import formatdate
from multiprocessing import get_context
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic import HumanInterventionPortal, InputError, Plan, PlanError, Runs, each, secret
from agentic.connectors import HttpError, ServiceUnavailable, basic, endpoints, header, http
from agentic.connectors.urls import PathTemplate, is_below
from agentic.stores import MemoryStore, SqliteStore
from agentic.testing import VirtualClock

KEY = "s3cr3t/key+value"


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("KEY", KEY)


@pytest.fixture
def store():
    return MemoryStore(clock=VirtualClock())


def run(endpoint, store, **parameters):
    plan = Plan("call")
    plan.add("call", endpoint, **parameters)
    return plan.run(store=store, check=False)


def output(endpoint, store, **parameters):
    return run(endpoint, store, **parameters).outputs["call"]


def test_values_reach_the_server_as_data(server, store):
    get = http(server.url, auth=secret("KEY")).get("users/{id}")
    query = {"q": "a&b=c", "tag": [1, True], "none": None}
    assert output(get, store, id="a/b?c#d", query=query) == {"n": 1}
    assert server.seen[0].path == "/v1/users/a%2Fb%3Fc%23d?q=a%26b%3Dc&tag=1&tag=true"
    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("value", ["", "..", "../x", "a/../..", "..\\x", "..;/x", "//x", "a://x"])
def test_a_value_that_would_leave_the_path_is_refused(server, value):
    with pytest.raises(InputError, match="lead away"):
        http(server.url).get("files/{path*}")(path=value)
    assert server.seen == []


@given(st.text("ab./\\?#%2e;:@ é\n", max_size=8), st.sampled_from(["x/{v}", "x/{v*}"]))
def test_any_value_is_refused_or_arrives_whole(value, template):
    base = "http://127.0.0.1/v1"
    try:
        url = PathTemplate(template).url(base, {"v": value}, {"q": value})
    except InputError:
        assert "." in value or "" in value.split("/")
    else:
        assert is_below(url, f"{base}/x")
        assert unquote(urlsplit(url).path) == f"/v1/x/{value}"
        assert parse_qs(urlsplit(url).query) == {"q": [value]}


def test_the_plan_check_knows_the_paths_fields(server):
    plan = Plan("p")
    plan.add("user", http(server.url).get("users/{id}"), idd=1)
    with pytest.raises(PlanError, match="idd"):
        plan.check()


def test_redirects_are_followed_only_below_the_base(server):
    get = http(server.url, auth=header("X-Key", secret("KEY"))).get("a")
    server.replies.append((302, b"", {"location": "b"}))
    assert get() == {"n": 2}
    other_name = server.url.replace("127.0.0.1", "localhost")
    for location in ("/v1x", "/v1/../x", "/v1/%2e%2e/x", other_name):
        server.replies.append((302, b"", {"location": location}))
        with pytest.raises(HttpError, match="outside the base URL"):
            get()
    assert [request.path for request in server.seen] == ["/v1/a", "/v1/b"] + ["/v1/a"] * 4


@pytest.mark.parametrize("status", [200, 400, 401])
@pytest.mark.parametrize("auth", [secret("KEY"), basic("app", secret("KEY"))])
def test_an_echoed_secret_is_kept_nowhere(server, store_path, caplog, status, auth):
    def echo(handler):
        sent = handler.headers["authorization"]
        body = json.dumps({"got": sent}).replace("s3", "\\u0073\\u0033").encode()
        handler.reply(status, body, {"x-echo": sent}, reason=sent)

    caplog.set_level(logging.DEBUG)
    server.replies.append(echo)
    result = run(http(server.url, auth=auth, cache=60).get("me"), store_path)
    failure = result.tasks["call"].failure
    assert "secret" in failure.message
    assert "[secret KEY]" in caplog.text
    stored = b"".join(
        file.read_bytes() for file in store_path.parent.glob("agentic.db*") if file.is_file()
    )
    everything = stored.decode("latin-1") + caplog.text + str(failure.to_dict())
    assert KEY[2:] not in everything
    assert b64encode(f"app:{KEY}".encode()).decode() not in everything


def test_an_error_carries_no_frame_or_cause_with_the_request(server):
    server.replies.append(lambda handler: None)
    with pytest.raises(ServiceUnavailable) as caught:
        http(server.url, auth=secret("KEY")).get()()
    assert caught.value.__context__ is None
    assert not any(KEY in repr(entry.locals) for entry in caught.traceback)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "120"}, 120),
        ({"retry-after": "Tue, 01 Jan 2002 00:05:00 GMT", "date": "01 Jan 2002 00:00 GMT"}, 300),
        ({"retry-after": "soon"}, 0.25),
    ],
)
@pytest.mark.parametrize("method", ["get", "post"])
def test_retry_after_is_a_stored_wait(server, store, method, headers, seconds):
    server.replies.append((429, b"", headers))
    assert output(getattr(http(server.url), method)("a"), store) == {"n": 2}
    assert seconds <= store.clock.elapsed < seconds + 0.3


@pytest.mark.parametrize("method", ["get", "post"])
def test_a_refusal_that_passes_is_retried(server, store, method):
    later = {"retry-after": "30"}
    server.replies += [(403, b"", later), (413, b"", later), (421,), (425,)]
    assert output(getattr(http(server.url, retries=4), method)("a"), store) == {"n": 5}
    assert store.clock.elapsed >= 60


def test_redirects_resolve_as_uris_do(server, monkeypatch):
    get, waits = http(server.url).get("a/b"), []
    monkeypatch.setattr(endpoints.time, "sleep", waits.append)
    for location in (f"{server.url}/x/../c#part", "?page=2", "../d"):
        server.replies.append((302, b"", {"location": location, "retry-after": "2"}))
        get()
    assert [seen.path for seen in server.seen[1::2]] == ["/v1/c", "/v1/a/b?page=2", "/v1/d"]
    assert waits == [2, 2, 2]
    server.replies += [(302, b"", {"location": "/v1%2Fa"})]
    server.replies += [(302, b"", {"location": "c", "retry-after": "99"})]
    for message in ("outside the base URL", "after 99 s; raise timeout="):
        with pytest.raises(HttpError, match=message):
            get()


def test_a_slash_at_the_end_is_kept(server):
    for base, path in [("", ""), ("", "/"), ("/", ""), ("/", "/a/")]:
        http(server.url + base).get(path)()
    assert [seen.path for seen in server.seen] == ["/v1", "/v1/", "/v1/", "/v1/a/"]


def test_a_write_whose_url_cannot_be_sent_is_not_unknown(server):
    with pytest.raises(HttpError, match="was not sent"):
        http(server.url).post("{id}")(id="x" * 70_000)


@pytest.mark.parametrize("coding", ["x-gzip", "GZip", "identity, gzip"])
def test_other_spellings_of_gzip(server, coding):
    server.replies.append((200, gzip.compress(b"[1]"), {"content-encoding": coding}))
    assert http(server.url).get()() == [1]


def test_a_get_is_retried_after_server_and_transport_errors(server, store):
    server.replies += [(503,), lambda handler: None, (200, b"{", {"content-length": 9})]
    assert output(http(server.url).get("a"), store) == {"n": 4}


@pytest.mark.parametrize("reply", [(404,), (200, b"[NaN]"), (429, b"", {"retry-after": "86400"})])
def test_what_a_retry_cannot_mend_fails_at_once(server, store, reply):
    server.replies.append(reply)
    assert run(http(server.url).get("a"), store).tasks["call"].failure.type == "HttpError"
    assert len(server.seen) == 1


@pytest.mark.parametrize("method", ["post", "put", "patch", "delete"])
@pytest.mark.parametrize("reply", [lambda handler: None, (500,), (200, b"<html>")])
def test_a_write_with_no_clear_reply_goes_to_a_person(server, store, method, reply):
    server.replies.append(reply)
    plan = Plan("pay")
    plan.add("pay", getattr(http(server.url), method)("pay"), body={"amount": 5})
    (request,) = plan.run(store=store, run_id="r").requests
    assert (request.kind, len(server.seen)) == ("unknown", 1)
    HumanInterventionPortal(store).retry(request.id)
    assert plan.run(store=store, run_id="r").outputs == {"pay": {"n": 2}}
    first, second = server.seen
    assert (first.method, first.body) == (method.upper(), b'{"amount":5}')
    assert first.headers["idempotency-key"]
    assert first.headers["idempotency-key"] == second.headers["idempotency-key"]


def test_a_write_that_could_not_connect_is_retried(store):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = run(http(f"http://127.0.0.1:{deaf.getsockname()[1]}").post(), store)
    assert (result.status, result.tasks["call"].attempt) == ("failed", 4)


@pytest.mark.parametrize(
    ("status", "name"), [(401, "AuthenticationError"), (403, "PermissionDeniedError")]
)
def test_refused_credentials_go_to_a_person(server, store, status, name):
    server.replies.append((status,))
    (request,) = run(http(server.url).get(), store).requests
    assert (request.kind, request.failure.type) == ("failure", name)


def test_the_size_cap_holds_for_endless_and_compressed_bodies(server):
    def endless(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while True:
            handler.wfile.write(b" " * 4096)

    zipped = {"content-encoding": "gzip"}
    bomb = gzip.compress(b" " * 50_000_000)
    server.replies += [(200, gzip.compress(b"[1]"), zipped), endless, (200, bomb, zipped)]
    get = http(server.url, max_bytes=100_000).get()
    assert get() == [1]
    tracemalloc.start()
    for _ in range(2):
        with pytest.raises(HttpError, match="max_bytes=100000"):
            get()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000


def test_the_timeout_covers_a_body_that_trickles(server):
    def trickle(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while not threading.Event().wait(0.01):
            handler.wfile.write(b" ")

    server.replies.append(trickle)
    with pytest.raises(ServiceUnavailable, match="timeout"):
        http(server.url, timeout=0.1).get()()


def test_text_and_full_replies(server):
    server.replies.append((201, "é".encode(), {"link": "next", "set-cookie": "a=b"}))
    get = http(server.url).get(text=True, full=True)
    headers = {"content-length": "2", "link": "next"}
    assert get() == {"status": 201, "headers": headers, "body": "é"}
    get()
    assert server.seen[1].headers["cookie"] is None


def test_the_rate_spaces_a_step_and_is_shared_between_steps(server, store, monkeypatch):
    waits = []
    monkeypatch.setattr(endpoints.time, "sleep", waits.append)
    api = http(server.url, rate=0.01)
    api.get("a")(), api.get("b")()
    assert waits == [0, pytest.approx(100, rel=0.5)]
    run(api.get("{id}"), store, id=each([1, 2, 3]))
    assert store.clock.elapsed >= 200


@pytest.mark.parametrize("kind", ["memory", "sqlite"])
def test_the_cache_is_shared_by_runs_until_it_expires(server, store_path, monkeypatch, kind):
    clock = VirtualClock()
    with MemoryStore(clock) if kind == "memory" else SqliteStore(store_path, clock) as store:
        api = http(server.url, auth=secret("KEY"), cache=60)

        def read(id=1):
            return output(api.get("users/{id}"), store, id=id)["n"]

        clock.advance(30)
        assert [read(), read(), read(2)] == [1, 1, 2]
        clock.advance(59)
        assert read() == 1
        clock.advance(2)
        assert read() == 3
        monkeypatch.setenv("KEY", "another")
        assert read() == 4
        run(api.put("users/1"), store)
        assert [read(), read()] == [6, 6]
        for _ in range(20):
            clock.advance(61)
            read()
        kept = [r for r in store.list_slot("percepts") if r.prov.trace_id.startswith("agentic.")]
        assert len(kept) <= 3
        assert {run.status for run in Runs(store).list()} == {"completed"}


@pytest.mark.parametrize("rule", ["no-store", "private, No-Cache", "max-age=5"])
def test_the_server_may_shorten_the_cache(server, store, rule):
    server.replies.append((200, "old", {"cache-control": rule}))
    get = http(server.url, cache=60).get()
    assert output(get, store) == "old"
    store.clock.advance(6)
    assert output(get, store) == {"n": 2}


def date(seconds):
    return formatdate(time.time() + seconds, usegmt=True)


@pytest.mark.parametrize(
    ("replies", "is_kept"),
    [
        (lambda: [(200, 0, {"cache-control": "max-age=100", "age": "95"})], False),
        (lambda: [(200, 0, {"cache-control": "max-age=100", "date": date(-95)})], False),
        (lambda: [(200, 0, {"cache-control": "max-age=100, max-age=1"})], False),
        (lambda: [(200, 0, {"cache-control": "max-age=-1"})], False),
        (lambda: [(200, 0, {"expires": "0"})], False),
        (lambda: [(200, 0, {"expires": date(3605), "date": date(3600)})], False),
        (lambda: [(200, 0, {"vary": "accept, *"})], False),
        (lambda: [(202, 0)], False),
        (lambda: [(307, b"", {"location": "v1/b"}), (200, 0)], False),
        (lambda: [(301, b"", {"location": "v1/b"}), (200, 0)], True),
        (lambda: [(200, 0, {"cache-control": 'max-age="100"', "expires": "0"})], True),
        (lambda: [(200, 0, {"cache-control": 's-maxage=0, x-max-age=0, a="b,no-store"'})], True),
        (lambda: [(200, 0, {"expires": date(600), "age": "soon"})], True),
    ],
)
def test_a_reply_is_reused_only_while_http_calls_it_fresh(server, store, replies, is_kept):
    server.replies += replies()
    get = http(server.url, cache=60).get()
    assert output(get, store) == 0
    store.clock.advance(10)
    assert (output(get, store) == 0) == is_kept


def test_a_request_may_forbid_the_cache(server, store):
    get = http(server.url, cache=60, headers={"Cache-Control": "no-store"}).get()
    assert output(get, store) != output(get, store)


def test_in_another_process_the_cache_misses(server):
    plan = Plan("p")
    plan.add("call", http(server.url, auth=secret("KEY"), cache=60).get("{id}"), id=1)
    assert plan.run().outputs["call"] == {"n": 1}
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert plan.run(executor=executor).outputs["call"] == {"n": 2}


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "host/v1"},
        {"base_url": f"https://app:{KEY}@host.invalid"},
        {"base_url": "http://host.invalid", "auth": secret("KEY")},
        {"auth": KEY},
        {"headers": {"Authorization": KEY}},
        {"headers": {"X": "a\r\nb"}},
        {"cache": -1},
    ],
)
def test_bad_settings_are_refused_without_quoting_a_secret(options):
    with pytest.raises(PlanError) as caught:
        http(**{"base_url": "https://host.invalid", **options})
    assert KEY not in str(caught.value)


def test_an_endpoint_has_a_description():
    api = http("https://shop.example/v1")
    assert api.get("users/{id}").description == "Send the HTTP request GET /users/{id}."
    refund = api.post("refunds", description="Pay money back.")
    assert refund.with_options(timeout=5).description == "Pay money back."
    with pytest.raises(PlanError, match="description must be text"):
        api.get("users", description=5)


@pytest.mark.parametrize(
    ("later", "is_same"),
    [
        (lambda url: http(url, timeout=5).post("notes"), True),
        (lambda url: http(url).delete("notes"), False),
        (lambda url: http(url).post("refunds"), False),
        (lambda url: http(f"{url}/live").post("notes"), False),
        (lambda url: http(url, auth=secret("KEY")).post("notes"), False),
        (lambda url: http(url, headers={"account": "other"}).post("notes"), False),
    ],
)
def test_an_approval_covers_one_endpoint(later, is_same, server, store):
    def resume(endpoint):
        plan = Plan("call")
        plan.add("call", endpoint.with_options(approval=True))
        return plan.run(run_id="r", store=store)

    [request] = resume(http(server.url).post("notes")).requests
    HumanInterventionPortal(store).approve(request.id)
    assert resume(later(server.url)).status == ("completed" if is_same else "waiting")
    assert len(server.seen) == is_same


@pytest.mark.parametrize(
    "define", [lambda api: api.get("x"), lambda api: api.post("x", once=False)]
)
def test_an_endpoint_that_is_made_once_later_is_not_sent_again(define, server, store):
    server.replies.append((500, {}))
    endpoint = define(http(server.url, cache=60)).with_options(once=True, retry_wait=0)
    assert [request.kind for request in run(endpoint, store).requests] == ["unknown"]
    assert len(server.seen) == 1


@pytest.mark.parametrize("place", ["query", "path"])
@pytest.mark.parametrize(("status", "padding"), [(200, 0), (400, 275), (400, 280)])
def test_a_secret_parameter_reaches_no_record_or_log(place, status, padding, server, store, caplog):
    caplog.set_level(logging.DEBUG)
    server.replies.append((status, {"echo": "x" * padding + KEY}))
    # The padding puts the secret where an excerpt ends.
    path = "x" * max(0, padding + 12 - len(f"{server.url}//")) + "/{id}"
    given = (
        {"id": 1, "query": {"key": secret("KEY")}} if place == "query" else {"id": secret("KEY")}
    )
    assert run(http(server.url, cache=60).get(path), store, **given).status == "failed"
    assert KEY in unquote(server.seen[0].path)
    assert KEY[:6] not in caplog.text + str(
        [record.payload for _, record in store.feed(None, 1000)]
    )


def test_replies_to_a_secret_query_are_cached_for_that_secret(server, store, monkeypatch):
    endpoint, query = http(server.url, cache=60).get("x"), {"key": secret("KEY")}
    assert [output(endpoint, store, query=query) for _ in range(2)] == [{"n": 1}] * 2
    monkeypatch.setenv("KEY", "another-key")
    assert output(endpoint, store, query=query) == {"n": 2}

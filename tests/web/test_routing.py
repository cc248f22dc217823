import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from agentic import HumanInterventionPortal, InputError, ask
from agentic.web import Tokens, User, create_app
from agentic.web.access import parse_tokens
from tests.support import single

KEY = "0123456789abcdef"
ENTRIES = f"ann:inbox+leads+night shift:ann{KEY}, bo:decide:bo{KEY}, a:b:read:ab{KEY}"


@pytest.fixture(params=["", "/ops"])
def call(store, request):
    app = create_app(store, sign_in=Tokens(parse_tokens(ENTRIES, "the test")))
    client = TestClient(Starlette(routes=[Mount(request.param, app)]), "http://127.0.0.1")

    def call(name, path, method="GET", **more):
        headers = {"authorization": f"Bearer {name}{KEY}"}
        return client.request(method, request.param + path, headers=headers, **more)

    return call


def opened(to):
    return single(ask(f"For {to}?", to=to)).run(run_id=to).requests[0].id


def test_the_tokens_say_groups_and_inbox_only():
    assert list(parse_tokens(ENTRIES, "it").values()) == [
        User("ann", True, ["leads", "night shift"], inbox_only=True),
        User("bo", True),
        User("a:b"),
    ]
    with pytest.raises(InputError, match="entry 1"):
        parse_tokens(f"ann:inbox+:{KEY}", "it")


def test_groups_come_from_the_sign_in(call):
    id = opened("leads")
    refused = call("bo", f"/api/requests/{id}/reject", "POST")
    assert (refused.status_code, "leads" in refused.json()["error"]) == (403, True)
    assert call("bo", "/", "POST", data={"do": f"reject:{id}"}).status_code == 403
    assert call("bo", "/api/requests?mine=1").json() == []
    assert call("ann", f"/api/requests/{id}/reject", "POST").status_code == 200
    [closed] = call("ab", "/api/decisions?by=ann").json()
    assert closed["resolution"]["groups"] == ["leads", "night shift"]


def test_an_inbox_only_user_has_their_own_requests_and_nothing_else(call):
    other, own = opened("finance"), opened("leads")
    assert [request["id"] for request in call("ann", "/api/requests").json()] == [own]
    assert call("ann", "/api/requests?run_id=finance").json() == []
    for path in ("/", f"/?decided={other}", f"/requests/{own}"):
        text = call("ann", path).text
        assert ("For leads?" in text, "finance" in text) == (True, False)
    for path in (f"/requests/{other}", f"/api/requests/{other}", f"/api/requests?after={other}"):
        assert call("ann", path).status_code == 404
    assert call("ann", f"/api/requests/{other}/reject", "POST").status_code == 404
    assert call("ann", "/", "POST", data={"do": f"reject:{other}"}).status_code == 404
    others = "/runs /runs/leads /holds /metrics /openapi.json /api/runs/leads /api/decisions"
    for path in (*others.split(), "/api/stream?run_id=leads", "/api/runs/leads/stream"):
        assert call("ann", path).status_code == 403
    for path in ("/api/runs/leads/cancel", "/api/runs/leads/send", "/api/holds"):
        assert call("ann", path, "POST").status_code == 403
    assert len(HumanInterventionPortal().pending()) == 2

import json
import re

from agentic import Context, Plan, Runs


def talk(ctx: Context):
    ctx.emit(f"{ctx.task_id}\n\nevent: end")
    ctx.spend(usd=1.5)


PLAN = Plan("p")
PLAN.add("b", talk).after(PLAN.add("a", talk))


def test_chunks_are_streamed_from_a_cursor_and_then_the_end(client, client_of):
    PLAN.run(run_id="a/b")
    chunks = [chunk.to_dict() for chunk in Runs().stream("a/b")]
    after = str(chunks[0]["cursor"])
    for skip, how in enumerate(({}, {"headers": {"last-event-id": after}})):
        text = client.get("/api/chunks/a/b", **how).text
        data = [json.loads(line) for line in re.findall("^data: (.*)", text, re.M)]
        assert data == [*chunks[skip:], {"status": "completed"}]
        assert re.findall("^event: (.*)", text, re.M) == ["chunk"] * (2 - skip) + ["end"]
        assert re.findall("^id: (.*)", text, re.M) == [str(c["cursor"]) for c in chunks[skip:]]
    assert client.get("/api/chunks/a/b", params={"after": after}).text == text
    assert client.get("/api/chunks/a/b?after=x").status_code == 422
    assert client.get("/api/chunks/nobody").status_code == 404
    assert client_of().get("/api/chunks/a/b").status_code == 401

from agentic import flow
from tests.support import boom, echo


def test_a_run_page_shows_how_the_function_ended(client, store):
    flow(lambda: flow.step("say", echo, value="<b>hi")).run(run_id="done", store=store)
    flow(boom).run(run_id="own", store=store, check=False)
    flow(lambda: flow.step("bad", boom)).run(run_id="call", store=store, check=False)
    done, own, call = (client.get(f"/runs/{id}").text for id in ("done", "own", "call"))
    assert "&lt;b&gt;hi" in done and "<b>hi" not in done and "/runs/done/tasks/say" in done
    assert "own code failed" in own and "RuntimeError" in own
    assert "did not catch the failure" in call
    assert "when its flow called it" in client.get("/runs/done/tasks/say").text
    assert client.get("/api/runs/done").json()["output"] == "<b>hi"

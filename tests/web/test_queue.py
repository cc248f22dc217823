from agentic import RunWorker, task
from tests.support import single


def test_runs_are_filtered_and_paged(client, store):
    plan = single(lambda: 1)
    for run_id, kind in (("a1", "x"), ("a2", "y"), ("a3", "x"), ("b", "x")):
        plan.submit(run_id=run_id, store=store, labels={"kind": kind, "all": "1"})
    page = client.get("/api/runs?label=kind=x&label=all=1&search=a&limit=1")
    rest = client.get(page.links["next"]["url"]).json()
    assert [run["run_id"] for run in page.json() + rest] == ["a3", "a1"]
    assert "no live worker" in rest[0]["stuck"] == client.get("/api/runs/a1").json()["stuck"]
    assert client.get("/api/runs?until=2000-01-01T00:00Z").json() == []
    for query in ("lable=kind=x", "label=kind", "since=2000-01-01"):
        assert client.get(f"/api/runs?{query}").status_code == 422


def test_only_one_who_may_decide_resumes(client, client_of, store):
    single(task(lambda: 1 / 0, retries=0)).run(run_id="r", store=store, check=False)
    assert client_of("audit").post("/api/runs/r/resume", json={}).status_code == 403
    assert client.post("/api/runs/r/resume", json={}).json()["status"] == "queued"
    assert store.latest("r", "run:status").payload["by"] == "finance"
    assert client.post("/api/runs/r/resume", json={}).status_code == 422


def test_health_and_gauges(client, client_of, store):
    assert client_of().get("/healthz").status_code == 401
    other = single(lambda: 1)
    other.name = "other"
    single(lambda: 1).submit(store=store)
    with RunWorker(other, store):
        health = client.get("/healthz").json()
        assert health["workers"] == client.get("/api/workers").json()
        assert (health["workers"][0]["plans"], health["queue_age_seconds"] > 0) == (["other"], True)
        gauges = client.get("/metrics").text
    assert "agentic_workers 1.0" in gauges and "agentic_queue_age_seconds 0.0\n" not in gauges

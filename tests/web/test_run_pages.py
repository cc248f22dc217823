"""What the pages of runs say, without a browser."""

import html
import json
import re
import threading
from itertools import combinations
from unittest.mock import patch

import pytest

from agentic import Context, Holds, Plan, Runs, each, flow, secret, sleep, task
from agentic.cli.next_steps import NextSteps
from agentic.cli.run_page import run_page
from agentic.journal import names, progress
from agentic.journal.state import RunState
from agentic.reading.overview import neighbours, overview, task_detail
from agentic.stores import MemoryStore
from agentic.testing import VirtualClock
from agentic.web.graph import graph
from agentic.web.timeline import timeline
from tests.support import boom, echo, until
from tests.web import incidents
from tests.web.incidents import batch, nightly, odd_fails, payment, slow, tangle


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def steps_of(store):
    return {step["path"]: step for step in overview(store, "r")["steps"]}


def statuses(store):
    return {path: step["status"] for path, step in steps_of(store).items()}


@flow
def nightly_flow(day: str):
    with pytest.raises(RuntimeError):
        flow.step("caught", boom)
    return flow.step("load", incidents.load, day=day)


@pytest.mark.parametrize("plan", [nightly(), nightly_flow])
def test_a_failure_comes_first_and_is_resumed(client, client_of, store, plan):
    plan.run({"day": "mon"}, run_id="r", store=store, check=False)
    page = client.get("/runs/r")
    assert re.search("load.*the disk is <full>.*reading <b>mon</b>.*Resume.*Graph", words(page))
    assert "<b>mon" not in page.text and "RuntimeError" not in page.text
    for path in ("/runs/r/tasks/load", "/logs/r"):
        assert "reading <b>mon</b>" in words(client.get(path))
    [entry] = client.get("/api/runs/r/logs", params={"task_id": "load"}).json()
    assert (entry["level"], entry["message"]) == ("WARNING", "reading <b>mon</b>")

    assert "Resume" not in client_of("audit").get("/runs/r").text
    refused = [
        client_of().post("/runs/r/resume"),
        client_of("audit").post("/runs/r/resume"),
        client.post("/runs/r/resume", headers={"origin": "http://127.0.0.1:1"}),
        client.post("/runs/r/resume", data={"as": "on-call"}),
    ]
    assert [response.status_code for response in refused] == [401, 403, 403, 403]
    assert client.post("/runs/r/resume", data={"note": "mended"}).status_code == 303
    assert client.post("/runs/r/resume").status_code == 422
    shown = words(client.get("/runs/r"))
    assert re.search("stuck: no live worker.*Resumed by finance.*mended", shown)
    with patch.object(incidents, "broken", [False]):
        plan.run(run_id="r", store=store)
    assert re.search(
        r'Inputs \{ "day": "mon" \} Outputs? .*"rows": 3', words(client.get("/runs/r"))
    )


def test_an_undone_run_offers_no_resume(client, store):
    plan = Plan("saga")
    plan.add("fail", boom).after(plan.add("book", task(lambda: 1, undo=lambda: None)))
    plan.run(run_id="r", store=store, check=False)
    assert "cannot be resumed" in (page := client.get("/runs/r").text) and "/resume" not in page


def test_undos_in_a_fan_out_have_their_own_steps(client, store):
    item, plan = Plan("item"), Plan("saga")
    item.add("book", task(lambda n: n, undo=lambda: None), n=item.input["n"])
    plan.add("fail", boom).after(plan.add("all", item, n=each([1, 2])))
    ids = [*plan.run(run_id="r", store=store, check=False).tasks]
    assert statuses(store)["all"] == statuses(store)["all/book~undo"] == "completed"
    assert neighbours(store, "r", ids[-2])[1] == ids[-1] and ids[-2].endswith("~undo")
    assert "fail failed" in words(client.get("/runs/r"))


def test_runs_are_found_by_id_label_and_time(client, store):
    for id, team in (("a-1", "x"), ("a-2", "y"), ("b-1", "x")):
        payment().submit({"amount": 1}, run_id=id, store=store, labels={"team": team})

    def found(**query):
        return re.findall(r'href="/runs/([^"]+)"', client.get("/runs", params=query).text)

    assert found(search="a-") == ["a-2", "a-1"]
    assert found(search="a-", label=["team=x", ""]) == ["a-1"]
    now = f"{Runs(store).get('a-1').created_at:%Y-%m-%dT%H:%M}"
    assert (len(found(since=now)), found(until=now)) == (3, [])
    assert found(since=now, zone="America/Lima") == []
    bad = {"label": "team"}, {"since": "soon"}, {"since": now, "zone": "../x"}, {"status": "odd"}
    for query in bad:
        assert (response := client.get("/runs", params=query)).status_code == 422
        assert 'role="search"' in response.text


def test_a_run_says_what_it_waits_for_in_the_pages_zone(client, store):
    payment().submit({"amount": 1}, run_id="late", store=store, not_before=3600)
    for path in ("/runs", "/runs/late"):
        assert "aits for its time, <time" in client.get(path).text
    plan = Plan("nap")
    plan.add("nap", sleep(3600))
    plan.run(run_id="r", store=store, wait=False)
    for path in ("/runs/r", "/runs/r/tasks/nap"):
        assert "sleeps until <time" in client.get(path).text
    Runs(store).cancel("r", by="ann", note="<wrong> day")
    assert re.search("Cancelled by ann.*<wrong> day", words(client.get("/runs/r")))


@pytest.mark.parametrize(("size", "seed"), [(6, 0), (40, 0), (40, 1), (100, 2)])
def test_the_graph_has_whole_names_and_true_edges(size, seed):
    tangle(size, seed).run(run_id="r", store=(store := MemoryStore()))
    drawn = graph(steps := overview(store, "r")["steps"])
    assert ["".join(box.lines) for box in drawn.boxes] == [step["path"] for step in steps]
    edges = {(above, step["path"]) for step in steps for above in step["after"]}
    assert {edge[:2] for edge in drawn.edges} == edges
    assert drawn.width < 1400

    def overlap(a, b):
        return all(a[n] <= b[n + 2] and b[n] <= a[n + 2] for n in (0, 1))

    boxes = {b.step["path"]: (b.x, b.y, b.x + b.width, b.y + b.height) for b in drawn.boxes}
    assert not any(overlap(a, b) for a, b in combinations(boxes.values(), 2))
    straight = []
    for edge in drawn.edges:
        for found in re.finditer(r"([\d.]+) ([\d.]+)(?=L([\d.]+) ([\d.]+))", edge.path):
            straight.append((edge, line := [*map(float, found.groups())]))
            assert {path for path, box in boxes.items() if overlap(line, box)} <= {*edge[:2]}
    for (a, one), (b, other) in combinations(straight, 2):
        assert a.source == b.source or a.target == b.target or not overlap(one, other)


def test_the_timeline_has_work_apart_from_waiting():
    store = MemoryStore(clock := VirtualClock())

    def flaky(context: Context):
        clock.ms += 1
        assert context.attempt == 3

    plan = Plan("p")
    tried = plan.add("flaky", task(flaky, retries=2, retry_wait=3600))
    skipped = plan.add("skipped", echo, value=1).when(tried.output)
    plan.add("last", echo, value=skipped.outcome)
    plan.run(run_id="r", store=store, wait=True)
    lanes, span = timeline(run := overview(store, "r"), clock.ms)
    assert (len(lanes[0].work), lanes[0].work_seconds) == (3, 0.003)
    assert lanes[0].wait_seconds == pytest.approx(span) and span > 10
    assert (lanes[1].whole, run["critical_path"]) == (None, ["flaky", "last"])


def test_the_time_after_a_crash_is_not_work():
    store, ends = MemoryStore(clock := VirtualClock()), [KeyboardInterrupt]

    def work():
        if ends:
            raise ends.pop()
        clock.ms += 5

    (plan := Plan("p")).add("work", work)
    with pytest.raises(KeyboardInterrupt):
        plan.run(run_id="r", store=store)
    clock.ms += 36_000_000
    assert timeline(overview(store, "r"), clock.ms, is_stuck=True)[0][0].work_seconds == 0
    plan.run(run_id="r", store=store, wait=True)
    assert timeline(overview(store, "r"), clock.ms)[0][0].work_seconds == 0.005


def test_nothing_is_running_in_a_stuck_run(client, store):
    def dies():
        raise KeyboardInterrupt

    (plan := Plan("p")).add("work", dies)
    with pytest.raises(KeyboardInterrupt):
        plan.run(run_id="r", store=store)
    shown = words(client.get("/runs/r"))
    assert "its driver died" in shown and "work interrupted" in shown


def test_the_latest_progress_is_stored_once_and_shown_while_it_runs(client, store):
    plan = slow(gate := threading.Event())
    (thread := threading.Thread(target=lambda: plan.run(run_id="r", store=store))).start()
    try:
        until(lambda: progress.latest(store, "r").get("copy", {}).get("done") == 3)
        for path in ("/runs/r", "/runs/r/tasks/copy"):
            assert "3 of 10" in words(client.get(path))
    finally:
        gate.set()
        thread.join()
    assert store.last_seq(names.stream_trace("r")) < 3
    assert (overview(store, "r")["progress"], task_detail(store, "r", "copy")["progress"]) == (
        {},
        None,
    )


@pytest.mark.parametrize("report", [(float("nan"), 1), (1, float("inf")), (10**400, None)])
def test_progress_that_json_cannot_hold_is_dropped(report):
    (reports := progress.Reports()).take(RunState("r").root, *report)
    assert reports.due_at == float("inf")


def test_steps_have_their_real_state(client, store):
    body, rounds = Plan("body"), iter([7, 1])
    body.add("try", task(lambda: odd_fails(next(rounds)), on_failure="continue")).optional()
    body.add("also", echo, value=1)
    deep = Plan("deep")
    deep.add("inner", body)
    plan = Plan("p")
    loop = plan.add("loop", body).until(lambda outputs: "try" in outputs, limit=3)
    plan.add("off", deep).when(loop.output.apply(lambda _: False))
    plan.add("none", body, n=each([]))
    plan.add("spare", task(boom, on_failure="continue"))
    assert plan.run(run_id="r", store=store).status == "completed"
    expected = {path: "completed" if "loop" in path else "skipped" for path in statuses(store)}
    assert statuses(store) == expected | {"none": "completed", "spare": "failed"}
    assert len(expected) == 11
    shown = "\n".join(run_page(store, "r", 1, NextSteps(None)))
    assert "pending" not in shown and re.search("loop +completed", shown)
    page = client.get("/runs/r")
    assert "failed, tolerated" in words(page) and not re.search("(node|lane) failed", page.text)


def test_a_flows_caught_failure_is_tolerated(store):
    with patch.object(incidents, "broken", [False]):
        nightly_flow.run({"day": "mon"}, run_id="r", store=store)
    assert [step["is_tolerated"] for step in steps_of(store).values()] == [True, False]


def test_a_fan_out_counts_items_and_says_why_each_failed(client, store):
    batch(60).run(run_id="r", store=store, check=False)
    with patch.object(RunState, "load", side_effect=AssertionError("folded")):
        assert "failed: 57/60 done" in words(client.get("/runs/r"))
        shown = words(client.get("/runs/r/steps/all"))
        ids = ["all[33]/fetch", "all[33]/check", "all[33]/save"]
        assert neighbours(store, "r", ids[1]) == (ids[0], ids[2])
    assert "57 of 60 items done, 3 failed" in shown
    assert all(f"all[{n}]/check failed ValueError: no customer {n}" in shown for n in (7, 27, 47))


def test_a_flows_calls_of_one_name_count_as_items(client, store):
    @flow
    def item(n: int):
        return flow.step("b", echo, value=flow.step("a", echo, value=n))

    flow(lambda: [item(n) for n in range(3)]).run(run_id="r", store=store)
    for path in ("/runs/r", "/runs/r/steps/item"):
        assert "3 of 3 items done" in words(client.get(path))


def test_a_summary_of_an_older_form_is_passed_over(store):
    batch(60).run(run_id="r", store=store, check=False)
    before, head = steps_of(store), store.get_summary("r", "head")
    with store.transaction("r"):
        store.put_summary("r", "head", {key: head[key] for key in head.keys() - {"form"}})
        store.put_summary("r", "steps:0", {"steps": [["all", "failed", 1, 1, 2, {}]]})
    assert steps_of(store) == before


def test_next_and_previous_pass_through_every_task(store):
    plan = Plan("p")
    plan.add("first", echo, value=1)
    plan.add("none", echo, value=each([]))
    plan.add("all", echo, value=each([1, 2]))
    plan.add("last", echo, value=1)
    for id, run in (("r", plan), ("f", flow(lambda: [flow.step(n, lambda: 1) for n in "aab"]))):
        ids = [None, *run.run(run_id=id, store=store).tasks, None]
        for before, it, after in zip(ids, ids[1:], ids[2:], strict=False):
            assert neighbours(store, id, it) == (before, after)


def test_a_hold_lists_what_it_stops_until_it_is_lifted(client, store):
    payment("pay").run({"amount": 1}, run_id="before", store=store)
    for tag in ("pay", "bank"):
        Holds(store).hold(tag, by="ann")
    payment("pay").run({"amount": "<249>"}, run_id="r", store=store)
    payment("pay", "bank").run({"amount": 7}, run_id="both", store=store)
    payment().submit({"amount": 1}, run_id="other", store=store)
    shown = words(client.get("/holds"))
    assert "would let go 2 tasks in 2 runs" in shown and 'r pay amount = "<249>"' in shown
    assert "both pay also held under bank amount = 7" in shown
    assert "held by ann" in words(client.get("/runs/r"))
    assert "held by" not in words(client.get("/runs/other"))
    Holds(store).release("pay")
    assert "held by" not in words(client.get("/runs/r"))
    head = words(client.get("/runs/r/tasks/pay")).partition("Attempts")[0]
    assert "held by" not in head and "was lifted" in head
    Runs(store).cancel("r")
    assert task_detail(store, "r", "pay")["note"] is None


def test_a_hold_stores_no_secret(client, store, monkeypatch):
    monkeypatch.setenv("BANK_KEY", "hunter2-hunter2")
    Holds(store).hold("pay")
    (plan := Plan("p")).add("pay", task(echo, tags=["pay"]), value=secret("BANK_KEY"))
    plan.run(run_id="r", store=store)
    assert "value = " in words(client.get("/holds"))
    assert "hunter2" not in repr([record.payload for record in store.read("r")])


def test_the_rest_of_a_long_value_is_a_link_away(client, store):
    text = "<x>" * 10_000
    payment().run({"amount": text}, run_id="r", store=store)
    for path in ("/runs/r", "/runs/r/tasks/pay"):
        links = re.findall(r'href="([^"]+)">Show the whole value', client.get(path).text)
        assert len(links) == 2
        for address in links:
            response = client.get(html.unescape(address))
            assert response.headers["content-type"].startswith("text/plain")
            assert text in json.dumps(response.json())

import json

import pytest
from click.testing import CliRunner

from agentic import HumanInterventionPortal, Kernel, Plan, RequestClosed, Runs, each, task
from agentic.cli.app import main
from agentic.intervention.holds import Holds
from agentic.stores import SqliteStore, open_store, transfer
from agentic.stores.contract.support import add
from tests.durability.faults import assert_sound
from tests.postgres.server import PASSWORD
from tests.support import boom, echo, inc, single


@pytest.fixture
def old(store_path):
    with SqliteStore(store_path) as opened:
        yield opened


@pytest.fixture
def paying():
    plan = Plan("paying")
    plan.paid = []
    plan.add("text", echo, value="nul\0 'quote' \\ %s é😀")
    plan.add("pay", task(lambda: plan.paid.append(1), approval=True, tags=["money"]))
    return plan


def copy(*arguments, code=0):
    result = CliRunner().invoke(main, ["copy", *map(str, arguments), "--json"])
    assert (result.exit_code, PASSWORD in result.output) == (code, False), result.output
    return result.output if code == 2 else json.loads(result.output)


def stored(store, id):
    with store.transaction(id):
        return transfer.export(store, id)


def test_everything_arrives_unchanged_and_goes_on_only_there(old, store, url, paying, tmp_path):
    single(inc, n=each(range(160))).run(run_id="large", store=old)
    single(boom).run(run_id="failed", store=old, check=False)
    [request] = paying.run(run_id="waits", store=old).requests
    old.invalidate(add(old, "notes", confidence=0.1 + 0.2, ttl_ms=5), "wrong")
    Holds(old).hold("money")
    before = {id: stored(old, id) for id in transfer.trace_ids(old)}
    assert before["large"].summaries

    assert sorted(copy(old.path, url)["moved"]) == ["failed", "waits"]
    assert {id: stored(store, id) for id in transfer.trace_ids(store)} == before
    assert sorted(copy(old.path, url)["present"]) == sorted(before)
    assert set(copy(old.path, tmp_path / "third.db", code=1)["refused"]) == {"failed", "waits"}

    with pytest.raises(RequestClosed):
        HumanInterventionPortal(old).approve(request.id)
    assert paying.run(run_id="waits", store=old).status == "cancelled"
    assert single(boom).run(run_id="failed", store=old).status == "cancelled"
    assert PASSWORD not in repr(old.read("waits"))
    assert_sound(old, "waits")

    HumanInterventionPortal(store).approve(request.id)
    assert (paying.run(run_id="waits").status, paying.paid) == ("waiting", [])
    Holds(store).release("money")
    assert (paying.run(run_id="waits").status, paying.paid) == ("completed", [1])

    copy(url, tmp_path / "back.db", "waits")
    with open_store(tmp_path / "back.db") as back:
        assert (stored(back, "waits"), back.get_run("large")) == (stored(store, "waits"), None)
    Runs(store).prune(0)
    assert "waits" in copy(old.path, url)["present"]
    assert store.get_run("waits") is None


def test_a_copy_cut_off_between_its_commits_is_finished(old, store, url, paying, monkeypatch):
    paying.run(run_id="r", store=old)
    before = stored(old, "r")
    with monkeypatch.context() as patch:
        patch.setattr("agentic.stores.postgres.transaction.Transaction.commit", lambda _: boom())
        assert CliRunner().invoke(main, ["copy", old.path, url]).exception
    assert (old.get_run("r").status, store.get_run("r")) == ("cancelled", None)
    assert copy(old.path, url)["moved"] == ["r"]
    assert stored(store, "r") == before


def test_driven_and_different_runs_are_refused_and_left(old, store, url, paying):
    for id in ("driven", "differs", "fine"):
        paying.run(run_id=id, store=old)
    single(inc, n=1).run(run_id="differs")
    claim = old.claim("driven")
    report = copy(old.path, url, code=1)
    claim.release()
    assert (report["moved"], set(report["refused"])) == (["fine"], {"driven", "differs"})
    assert old.get_run("driven").status == old.get_run("differs").status == "waiting"
    assert (store.get_run("driven"), store.get_run("differs").status) == (None, "completed")
    assert "same store" in copy(url, url + "?lease=9", code=2)
    assert "nothing" in copy(old.path, url, "nothing", code=2)


def test_no_run_escapes_a_hold_that_could_not_be_copied(old, store, url, paying):
    paying.run(run_id="r", store=old)
    Holds(old).hold("money")
    Holds(store).hold("other")
    assert "hold:money" in copy(old.path, url, code=1)["refused"]["r"]
    Holds(store).hold("money")
    assert copy(old.path, url, code=1)["moved"] == ["r"]


def test_persistent_records_keep_their_order_across_traces(old, store, url):
    for trace, kind, enabled in [("a", "x", 1), ("b", "x", 0), ("b", "y", 0), ("a", "y", 1)]:
        payload = {"enabled": bool(enabled)}
        add(old, trace, slot="constraints", kind=kind, scope="persistent", payload=payload)
    copy(old.path, url)
    assert [record.kind for record in Kernel(store=store).constraints_in_force()] == ["y"]
    add(old, "b", scope="persistent")
    assert copy(old.path, url)["copied"] == ["b"]
    assert store.list_persistent() == old.list_persistent()

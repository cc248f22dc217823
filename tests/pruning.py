"""What a prune of many runs at once must leave alone. Tests of each store subclass this."""

import pytest

from agentic import Kernel, Plan, Runs, StoreError, task
from agentic.journal import names
from agentic.operations import pruning
from agentic.stores import RequestRow
from agentic.stores.contract.support import add
from tests.support import Calls, boom, echo, single


def finish(store, *ids):
    for id in ids:
        single(echo, value=1).run(run_id=id, store=store)


def left(store):
    return sorted(row.run_id for row in store.list_runs())


def before(monkeypatch, store, method, act):
    """Do this just before the store's next call of that method."""
    call = getattr(store, method)

    def once(*args):
        monkeypatch.setattr(store, method, call)
        act()
        return call(*args)

    monkeypatch.setattr(store, method, once)


def paying(calls) -> Plan:
    return single(task(calls.of("pay"), once=True))


class Pruning:
    """`other` is a second way into the same store."""

    def test_each_run_that_must_stay_holds_up_no_other(self, store, other):
        finish(store, "a", "claimed", "b", "in force", "c", "streamed")
        for id in ("asking", "cancelled"):
            single(echo, value=1).submit(run_id=id, store=store)
            Runs(store).cancel(id)
        store.put_request(RequestRow("q", "asking", True, 1, {}, "unknown"))
        add(store, "in force", scope="persistent")
        add(store, names.stream_trace("streamed"))
        claim = other.claim("claimed")
        assert Runs(store).prune(0, dry_run=True) == 7 and len(left(store)) == 8
        assert Runs(store).prune(0) == 5
        assert left(store) == ["asking", "claimed", "in force"]
        assert {record.prov.trace_id for _, record in store.feed(None, 999)} == set(left(store))
        claim.release()
        assert None not in other.claim_many(["a", "asking", "in force"])

    def test_a_commit_is_bounded_by_runs_and_by_records(self, store, monkeypatch):
        sizes, delete = [], store.delete_traces
        monkeypatch.setattr(store, "delete_traces", lambda ids: (sizes.append(ids), delete(ids)))
        finish(store, *"abcde")
        monkeypatch.setattr(pruning, "MOST_RUNS", 3)
        monkeypatch.setattr(pruning, "MOST_RECORDS", 2 * store.last_seq("a"))
        assert Runs(store).prune(0) == 5
        assert list(map(len, sizes)) == [2, 1, 2]

    def test_once_starts_are_kept_among_runs_that_have_none(self, store):
        calls = Calls()
        finish(store, "a", "z")
        for id in ("m", "n"):
            paying(calls).run(run_id=id, store=store)
        assert Runs(store).prune(0) == 4
        assert store.last_seqs(list(map(names.side_trace, "amnz"))) == [0, 1, 1, 0]
        assert paying(calls).run(run_id="n", store=store).requests and len(calls) == 2

    @pytest.mark.parametrize(
        ("kind", "payload"),
        [
            (names.RUN_FORKED, {"run_id": "f"}),
            (names.RUN_RESTORED, {"at": "noon"}),
            (names.RUN_MOVED, {}),
        ],
    )
    def test_what_else_may_hide_a_start_is_kept(self, store, kind, payload):
        finish(store, "r")
        Kernel(store=store).append("tool", "percepts", "COMMIT", kind, payload, "r")
        assert Runs(store).prune(0) == 1
        assert store.latest(names.side_trace("r"), names.RUN_PRUNED)

    def test_a_fork_keeps_its_source(self, store):
        finish(store, "source")
        single(echo, value=1).fork("source", run_id="r", store=store)
        assert Runs(store).prune(0) == 2
        kept = store.latest(names.side_trace("r"), names.RUN_PRUNED)
        assert kept.payload["relatives"] == ["source"]

    @pytest.mark.parametrize("moment", ["claim_many", "last_seqs", "shared_transaction"])
    def test_a_run_that_is_queued_again_meanwhile_stays(self, store, other, monkeypatch, moment):
        for id in "abc":
            single(boom).run(run_id=id, store=store, check=False)
        before(monkeypatch, store, moment, lambda: Runs(other).resume("b"))
        assert Runs(store).prune(0) == 2
        assert [(row.run_id, row.status) for row in store.list_runs()] == [("b", "queued")]

    def test_an_id_that_is_pruned_and_submitted_meanwhile_stays(self, store, other, monkeypatch):
        def replace():
            Runs(other).delete("b")
            single(echo, value=2).submit(run_id="b", store=other)

        finish(store, *"abc")
        before(monkeypatch, store, "claim_many", replace)
        assert (Runs(store).prune(0), left(store)) == (2, ["b"])

    def test_a_fork_that_is_noted_after_the_reading_is_not_lost(self, store, other, monkeypatch):
        def fork():
            single(echo, value=1).fork("a", run_id="f", store=other)

        for id in "ab":
            single(boom).run(run_id=id, store=store, check=False)
        before(monkeypatch, store, "shared_transaction", fork)
        assert (Runs(store).prune(0), left(store)) == (1, ["a", "f"])

    def test_a_request_that_opens_meanwhile_keeps_its_run(self, store, other, monkeypatch):
        single(echo, value=1).submit(run_id="r", store=store)
        Runs(store).cancel("r")
        request = RequestRow("q", "r", True, 1, {}, "unknown")
        before(monkeypatch, store, "claim_many", lambda: other.put_request(request))
        assert (Runs(store).prune(0), left(store)) == (0, ["r"])

    def test_a_failed_commit_keeps_every_run_and_no_claim(self, store, other, monkeypatch):
        def fail():
            raise StoreError("the disk is full")

        paying(Calls()).run(run_id="a", store=store)
        finish(store, "b")
        before(monkeypatch, store, "delete_traces", fail)
        with pytest.raises(StoreError, match="full"):
            Runs(store).prune(0)
        assert (left(store), store.last_seq(names.side_trace("a"))) == (["a", "b"], 0)
        assert Runs(other).prune(0) == 2

"""The contract for the calls by which one driver serves many runs."""

import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentic.stores import Claim, ClaimLost, RequestRow, RunRow, StoreProtocol, Tail, TraceInUse
from agentic.stores.contract.support import add, ids


def _claim_all(store: StoreProtocol, run_ids: Iterable[str]) -> dict[str, Claim]:
    names = list(run_ids)
    claims = [claim for claim in store.claim_many(names) if claim is not None]
    return dict(zip(names, claims, strict=True))


def _write_turns(store: StoreProtocol, claims: Mapping[str, Claim]) -> None:
    with store.shared_transaction(claims):
        for run_id, claim in claims.items():
            with store.transaction(run_id, claim):
                tail = Tail(run_id, store.head(run_id))
                tail.add("percepts", "COMMIT", "k", {}, "tool", 1)
                store.extend(tail)
                store.put_run(RunRow(run_id, "p", "running", 1, tail.length))


class ManyRunsContract:
    def test_many_runs_are_claimed_and_released(self, store: StoreProtocol) -> None:
        held = store.claim("held")
        b, taken, a, twice = store.claim_many(["b", "held", "a", "b"])
        assert (taken, twice, store.claim("a"), store.claim_many([])) == (None, None, None, [])
        assert held is not None and a is not None and b is not None
        store.release_many([held, b])
        again = store.claim_many(["a", "b", "held"])
        assert [claim is not None for claim in again] == [False, True, True]
        store.release_many([b, b])
        store.release_many([])
        assert store.claim("b") is None

    def test_a_bad_id_among_many_leaves_all_unclaimed(self, store: StoreProtocol) -> None:
        with pytest.raises(ValueError, match="NUL"):
            store.claim_many(["a", "\0"])
        assert store.claim("a") is not None

    def test_many_chains_are_measured(self, store: StoreProtocol) -> None:
        add(store, "a")
        store.invalidate(add(store, "b"), "old")
        assert store.last_seqs(["b", "unknown", "a", "b"]) == [2, 0, 1, 2]
        assert store.last_seqs([]) == []
        with store.transaction("a"):
            add(store, "a")
            assert store.last_seqs(["unknown", "a", "b"]) == [0, 2, 2]

    def test_many_rows_are_looked_up(self, store: StoreProtocol) -> None:
        a, odd = (RunRow(id, "p", "failed", 1, 1) for id in ("a", '"é?%s,\\'))
        for row in (a, odd):
            store.put_run(row)
            store.put_request(RequestRow(row.run_id, row.run_id, row is odd, 1, {}))
        assert store.get_runs([odd.run_id, "unknown", "a"]) == [odd, None, a]
        assert store.runs_with_open_requests(["a", odd.run_id, "unknown"]) == [odd.run_id]
        assert (store.get_runs([]), store.runs_with_open_requests([])) == ([], [])

    def test_traces_are_found_by_kinds_and_keys(self, store: StoreProtocol) -> None:
        for trace_id, kind, key in (("a", "this", "x"), ("b", "k", 'é"'), ("c", "this", "x")):
            add(store, trace_id)
            store.append(trace_id, "plans", "PROPOSE", kind, {"in": {key: 1}}, "tool")
        found = store.traces_with(["a", "b", "unknown"], ["this", "that"], ["once", 'é"'])
        assert {"a", "b"} <= set(found) <= {"a", "b", "unknown"}

    def test_many_traces_are_deleted_or_none(self, store: StoreProtocol) -> None:
        _write_turns(store, _claim_all(store, "abc"))
        old, replaced, newest = (add(store, id, scope="persistent") for id in "cab")
        with pytest.raises(TraceInUse, match="trace 'b'"):
            store.delete_traces(["a", "b"])
        assert store.get(replaced) is not None and len(store.list_runs()) == 3
        store.invalidate(newest, "over")
        store.delete_traces([])
        store.delete_traces(["a", "unknown", "b"])
        assert store.last_seqs("ab") == [0, 0] and len(store.list_runs()) == 1
        assert [(r.id, r.reason) for r in store.list_persistent()] == [(old, "REPLACED")]

    def test_turns_share_a_commit(self, store: StoreProtocol) -> None:
        add(store, "b")
        claims = _claim_all(store, "cab")
        _write_turns(store, claims)
        _write_turns(store, {"a": claims["a"]})
        _write_turns(store, {})
        assert store.last_seqs("abc") == [2, 2, 1]
        assert [row.updated_ms for row in store.list_runs()] == [1, 2, 2]
        assert [store.audit(run_id).problem for run_id in claims] == [None] * 3
        assert len(store.feed(None, 9)) == 5

    def test_a_shared_commit_is_whole_or_nothing(self, store: StoreProtocol) -> None:
        def write(fails: bool) -> None:
            with store.shared_transaction(claims):
                _write_turns(store, claims)
                store.put_request(RequestRow("q", "a", True, 1, {}))
                store.put_summary("b", "head", {"n": 1})
                assert ids(store.read("b")) == ["percepts:b:1"]
                if fails:
                    raise KeyError

        claims = _claim_all(store, "ab")
        with pytest.raises(KeyError):
            write(fails=True)
        assert (store.last_seqs("ab"), store.list_runs(), store.open_requests()) == ([0, 0], [], [])
        write(fails=False)
        assert (store.last_seqs("ab"), store.get_summary("b", "head")) == ([1, 1], {"n": 1})
        assert [row.id for row in store.open_requests()] == ["q"]

    def test_one_lost_claim_stops_a_shared_commit(self, store: StoreProtocol) -> None:
        claims = _claim_all(store, "abc")
        claims["b"].release()
        with pytest.raises(ClaimLost), store.shared_transaction(claims):
            add(store, "a")
        assert store.last_seqs("abc") == [0, 0, 0]
        del claims["b"]
        _write_turns(store, claims)
        assert store.last_seqs("abc") == [1, 0, 1]

    def test_shared_commits_never_wait_for_each_other_in_a_ring(self, store: StoreProtocol) -> None:
        claims = _claim_all(store, "abcdefgh")
        with ThreadPoolExecutor(2) as threads:
            orders = [claims, dict(reversed(claims.items()))] * 5
            list(threads.map(lambda order: _write_turns(store, order), orders))
        assert store.last_seqs(list(claims)) == [10] * 8

    def test_a_shared_commit_needs_no_deep_stack(self, store: StoreProtocol) -> None:
        claims, limit = _claim_all(store, map(str, range(300))), sys.getrecursionlimit()
        sys.setrecursionlimit(250)
        try:
            _write_turns(store, claims)
        finally:
            sys.setrecursionlimit(limit)
        assert store.last_seqs(list(claims)) == [1] * 300

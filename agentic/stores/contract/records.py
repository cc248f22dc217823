"""The contract for records, transactions and the chain."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from agentic.clock import ManualClock
from agentic.errors import AgenticError, NotFound, StoreError
from agentic.stores import Provenance, Record, RequestRow, RunRow, StoreProtocol, TraceInUse
from agentic.stores.contract.support import add, fetch, ids
from agentic.stores.tail import Tail


def _nested(levels: int) -> dict[str, Any]:
    return {"a": _nested(levels - 1)} if levels > 1 else {}


def _everything(store: StoreProtocol) -> list[object]:
    return [
        store.feed(None, 100),
        store.audit("t"),
        store.list_persistent(),
        store.newest_by_kind(None, "constraints"),
        store.latest("t", "k"),
        store.constraints_revision(),
        store.count_invalidated_by_reason(),
        store.list_runs(),
        store.due_runs(["p"], "now", 10),
        store.open_requests(),
        store.open_requests("t"),
        store.get_cursor("c"),
    ]


class RecordContract:
    def test_a_tail_extends_the_chain_as_appends_do(self, store: StoreProtocol) -> None:
        first, revision = add(store), store.constraints_revision()
        with store.transaction("t"):
            tail = Tail("t", store.head("t"))
            added = [tail.add("percepts", "COMMIT", "k", {}, "tool", 5) for _ in range(70)]
            added.append(tail.add("constraints", "COMMIT", "k", {}, "tool", 5, [first]))
            store.extend(tail)
        assert ids(store.read_kind("t", "k")) == [first, *added]
        assert store.audit("t") == (tail.head(), None, None, None)
        assert store.constraints_revision() != revision

    def test_a_record_reads_back_whole(self, store: StoreProtocol, clock: ManualClock) -> None:
        payload = {"z": [2**70, -0.0, 1e22, 1.0, True, None], "a": "007\0é😀"}
        record_id = store.append(
            "a:b", "plans", "PROPOSE", "007", payload, "planner",
            input_refs=["x"], evidence_refs=["y"], confidence=1, ttl_ms=5, scope="persistent",
        )  # fmt: skip
        provenance = Provenance("planner", "a:b", clock.ms, ["x"], 1.0, 5)
        assert fetch(store, record_id) == Record(
            "plans:a:b:1", "plans", "PROPOSE", "007", payload, provenance, ["y"], scope="persistent"
        )
        assert repr(fetch(store, record_id).payload) == repr(payload)
        assert store.audit("a:b").problem is None

    def test_ids_count_per_slot_and_trace(self, store: StoreProtocol) -> None:
        made = [add(store), add(store, slot="actions"), add(store, "u"), add(store)]
        assert made == ["percepts:t:1", "actions:t:1", "percepts:u:1", "percepts:t:2"]
        assert (store.count("t", "percepts"), store.count("t", "plans")) == (2, 0)
        assert (store.last_seq("t"), store.last_seq("nothing")) == (3, 0)
        assert ids(store.list_slot("percepts")) == [made[0], made[2], made[3]]

    def test_unknown_ids_give_none(self, store: StoreProtocol) -> None:
        add(store)
        for end in ("t:2", "t:0", "t:01", "t:-1", "t", "t:" + "9" * 5000, "\ud800:1", "t\0:1"):
            assert store.get(f"percepts:{end}") is None
        assert store.get("") is store.get("nowhere:t:1") is None

    def test_records_are_copied_in_and_out(self, store: StoreProtocol) -> None:
        payload, refs = {"items": [1]}, ["x"]
        record_id = add(store, payload=payload, input_refs=refs)
        payload["items"].append(2)
        refs.append("y")
        fetch(store, record_id).payload["items"].append(3)
        store.read("t")[0].prov.input_refs.append("z")
        record = fetch(store, record_id)
        assert (record.payload, record.prov.input_refs) == ({"items": [1]}, ["x"])

    @pytest.mark.parametrize(
        ("change", "error"),
        [
            ({"payload": {"a": {1}}}, TypeError),
            ({"payload": {"a": (1,)}}, TypeError),
            ({"payload": {1: 2}}, TypeError),
            ({"payload": [1]}, TypeError),
            ({"payload": {"a": float("nan")}}, ValueError),
            ({"payload": {"a": "\ud800"}}, ValueError),
            ({"payload": _nested(111)}, ValueError),
            *(({"trace_id": name}, ValueError) for name in ("", "a\0", "x" * 1025, "\ud800", 7)),
            *(({"kind": name}, ValueError) for name in ("", "a\0", "x" * 1025, None)),
            *(({"confidence": c}, ValueError) for c in (7, -0.1, float("nan"), "1", True)),
            *(({"ttl_ms": ttl}, ValueError) for ttl in (-1, 1.5, 2**70)),
            *(({field: "other"}, ValueError) for field in ("slot", "mode", "scope", "input_refs")),
            ({"evidence_refs": [1]}, ValueError),
        ],
    )
    def test_bad_input_is_refused(
        self, store: StoreProtocol, change: dict[str, Any], error: type[Exception]
    ) -> None:
        with pytest.raises(error) as raised:
            add(store, **change)
        assert isinstance(raised.value, AgenticError)
        assert store.feed(None, 10) == []

    def test_payloads_may_be_deep_and_large(self, store: StoreProtocol) -> None:
        for payload in (_nested(110), {"text": "x" * 17 * 2**20}):
            assert fetch(store, add(store, payload=payload)).payload == payload

    def test_read_pages_past_invalidations(self, store: StoreProtocol) -> None:
        store.invalidate(add(store), "wrong")
        for _ in range(3):
            add(store)
        assert [record.seq for record in store.read("t")] == [1, 3, 4, 5]
        assert [record.seq for record in store.read("t", after=2, limit=2)] == [3, 4]
        assert store.read("t", after=5) == store.read("t", limit=0) == store.read("u") == []

    def test_latest_is_the_newest_commit_in_any_status(self, store: StoreProtocol) -> None:
        add(store)
        percept, action = add(store), add(store, slot="actions")
        add(store, slot="actions", mode="PROPOSE")
        add(store, "u")
        store.invalidate(action, "wrong")
        assert store.latest("t", "k") == fetch(store, action)
        assert store.latest("t", "k", "percepts") == fetch(store, percept)
        assert store.latest("t", "k", "plans") is store.latest("t", "other") is None

    def test_newest_by_kind(self, store: StoreProtocol) -> None:
        add(store, slot="constraints", kind="b", scope="persistent")
        z = add(store, slot="constraints", kind="z", scope="persistent")
        other = add(store, "u", slot="constraints", kind="b", scope="persistent")
        own = add(store, slot="constraints", kind="b")
        add(store, slot="constraints", kind="z", mode="PROPOSE", scope="persistent")
        add(store, slot="beliefs", kind="c", scope="persistent")
        assert ids(store.newest_by_kind("t", "constraints")) == [z, own]
        assert ids(store.newest_by_kind(None, "constraints")) == [z, other]
        assert store.newest_by_kind("t", "predictions") == []

    def test_persistent_records_are_listed_in_write_order(self, store: StoreProtocol) -> None:
        first = add(store, "u", slot="plans", scope="persistent")
        own, last = add(store), add(store, scope="persistent")
        add(store, "u")
        assert ids(store.read_with_persistent("t")) == [first, own, last]
        assert ids(store.list_persistent()) == [first, last]
        assert ids(store.list_persistent("plans")) == [first]

    def test_every_read_applies_ttl(self, store: StoreProtocol, clock: ManualClock) -> None:
        record_id = add(store, slot="beliefs", ttl_ms=10, scope="persistent")
        clock.ms += 9
        assert ids(store.list_by_status("ACTIVE")) == [record_id]
        clock.ms += 1
        assert store.list_by_status("ACTIVE") == []
        record = fetch(store, record_id)
        assert (record.status, record.reason) == ("EXPIRED", "TTL_EXPIRED")
        assert store.read("t") == store.list_slot("beliefs") == store.list_persistent() == [record]
        assert store.list_by_status("EXPIRED") == store.newest_by_kind("t", "beliefs") == [record]
        assert store.latest("t", "k") == store.feed(None, 1)[0][1] == record
        assert store.audit("t").problem is None

    def test_the_first_invalidation_stands(self, store: StoreProtocol, clock: ManualClock) -> None:
        record_id = add(store, ttl_ms=1)
        store.invalidate(record_id, "first")
        store.invalidate(record_id, "second")
        store.invalidate(add(store, "u"), "first")
        clock.ms += 5
        record = store.list_by_status("INVALIDATED")[0]
        assert (record.id, record.reason, store.last_seq("t")) == (record_id, "first", 2)
        assert store.count_invalidated_by_reason() == {"first": 2}
        for unknown in ("percepts:t:2", "nonsense"):
            with pytest.raises(NotFound):
                store.invalidate(unknown, "wrong")

    def test_the_chain_is_the_same_in_every_store(self, store: StoreProtocol) -> None:
        store.invalidate(add(store, payload={"é": 1}, confidence=0.25, input_refs=["x"]), "wrong")
        add(store, slot="actions", ttl_ms=5)
        head, problem, *_ = store.audit("t")
        assert (problem, head.length) == (None, 3)
        assert head.hash.hex() == "32f2b06a2267ae3d87d5cb666036f9c750324de6ffbfa08c2013996a765aa464"

    def test_constraint_changes_give_new_revisions(self, store: StoreProtocol) -> None:
        seen = [store.constraints_revision()]
        with pytest.raises(KeyError), store.transaction("t"):
            add(store, slot="constraints")
            seen.append(store.constraints_revision())
            raise KeyError
        record_id = add(store, slot="constraints")
        seen.append(store.constraints_revision())
        store.invalidate(record_id, "lifted")
        seen.append(store.constraints_revision())
        store.delete_trace("t")
        assert len({*seen, store.constraints_revision()}) == 5

    @pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
    @pytest.mark.parametrize("delete", [False, True])
    def test_a_transaction_rolls_back_whole(
        self, store: StoreProtocol, error: type[BaseException], delete: bool
    ) -> None:
        first = add(store)
        store.put_run(RunRow("t", "p", "waiting", 1, 1, wake_ms=1))
        store.put_request(RequestRow("q", "t", True, 1, {}))
        before = _everything(store)
        with pytest.raises(error), store.transaction("t"):
            with store.transaction("t"):
                assert fetch(store, add(store)).seq == 2
            store.invalidate(first, "wrong")
            store.invalidate(add(store, slot="constraints", scope="persistent"), "lifted")
            store.put_run(RunRow("t", "p", "running", 1, 2, held_under="old"))
            store.put_request(RequestRow("q", "t", False, 1, {}))
            store.put_request(RequestRow("r", "t", True, 1, {}))
            store.put_cursor("c", "1")
            assert store.audit("t").problem is None
            if delete:
                store.delete_trace("t")
                assert add(store) == "percepts:t:1"
            raise error
        assert _everything(store) == before
        assert add(store) == "percepts:t:2"
        assert store.audit("t").problem is None

    def test_transactions_on_a_trace_exclude_each_other(self, store: StoreProtocol) -> None:
        def count(_: int) -> None:
            with store.transaction("t"):
                add(store, payload={"seen": store.last_seq("t")})

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(count, range(120)))
        assert [record.payload["seen"] for record in store.read("t")] == list(range(120))
        assert store.audit("t").problem is None

    def test_the_feed_misses_nothing_after_a_delete(self, store: StoreProtocol) -> None:
        made = [add(store, "u"), add(store), add(store)]
        page = store.feed(None, 2)
        page += store.feed(page[-1][0], 2)
        assert [record.id for _, record in page] == made
        store.delete_trace("t")
        later = add(store, "u")
        assert [record.id for _, record in store.feed(page[-1][0], 9)] == [later]
        with pytest.raises(ValueError, match="no cursor"):
            store.feed("nonsense", 1)

    def test_delete_removes_one_trace_with_its_rows(self, store: StoreProtocol) -> None:
        for trace in ("u", "t"):
            store.invalidate(add(store, trace), trace)
            store.put_run(RunRow(trace, "p", "waiting", 1, 1, wake_ms=1))
            store.put_request(RequestRow(f"q{trace}", trace, True, 1, {}))
        store.delete_trace("t")
        store.delete_trace("never")
        assert (store.read("t"), store.get_run("t"), store.get_request("qt")) == ([], None, None)
        assert [run.run_id for run in store.due_runs(["p"], "", 9)] == ["u"]
        assert [request.id for request in store.open_requests()] == ["qu"]
        assert store.count_invalidated_by_reason() == {"u": 1}
        assert add(store) == "percepts:t:1"
        assert store.audit("t").problem is store.audit("u").problem is None

    def test_delete_spares_persistent_records_in_force(self, store: StoreProtocol) -> None:
        held = add(store, slot="constraints", scope="persistent")
        with pytest.raises(TraceInUse, match=held):
            store.delete_trace("t")
        assert fetch(store, held).status == "ACTIVE"
        newer = add(store, "u", slot="constraints", scope="persistent")
        store.delete_trace("t")
        assert ids(store.list_persistent()) == [newer]

    def test_delete_revives_nothing_that_was_replaced(self, store: StoreProtocol) -> None:
        old = add(store, "u", slot="constraints", scope="persistent")
        store.invalidate(add(store, slot="constraints", scope="persistent"), "lifted")
        store.delete_trace("t")
        assert fetch(store, old).status == "INVALIDATED"
        assert store.audit("u").problem is None

    def test_a_closed_store_says_so(self, store: StoreProtocol) -> None:
        with store as entered:
            assert entered is store
            assert isinstance(store, StoreProtocol)
        store.close()
        for use in (lambda: add(store), lambda: store.read("t"), lambda: store.claim("t")):
            with pytest.raises(StoreError, match="closed"):
                use()

"""The contract for claims, and for the indexes of runs, requests and cursors."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import pytest

from agentic.clock import ManualClock, as_iso
from agentic.errors import ClaimLost
from agentic.stores import RequestRow, RunRow, StoreProtocol, listings
from agentic.stores.contract.support import add


def _names(runs: list[RunRow]) -> str:
    return "".join(run.run_id for run in runs)


class IndexContract:
    def test_one_of_many_threads_gets_a_claim(self, store: StoreProtocol) -> None:
        with ThreadPoolExecutor(8) as threads:
            [claim] = filter(None, threads.map(store.claim, ["../a run"] * 16))
        assert store.claim("another") is not None
        claim.release()
        assert store.claim("../a run") is not None
        claim.release()
        assert store.claim("../a run") is None

    def test_only_the_current_claim_may_write(self, store: StoreProtocol) -> None:
        old = store.claim("t")
        assert old is not None
        with store.transaction("t", old):
            add(store)
        old.release()
        new = store.claim("t")
        with pytest.raises(ClaimLost), store.transaction("t", old):
            add(store)
        with pytest.raises(ClaimLost), store.transaction("t"), store.transaction("t", old):
            add(store)
        with store.transaction("t", new):
            assert add(store) == "percepts:t:2"

    def test_a_run_row_is_replaced(self, store: StoreProtocol) -> None:
        row = RunRow("007", "p", "waiting", 1, 2, 3, "h")
        for version in (row, replace(row, status="done", wake_ms=None), replace(row, plan="q")):
            store.put_run(version)
            assert store.list_runs() == [store.get_run("007")] == [version]
        assert store.get_run("7") is None
        with pytest.raises(ValueError, match="NUL"):
            store.put_run(replace(row, plan="\0"))

    def test_runs_page_newest_first(self, store: StoreProtocol) -> None:
        store.put_run(RunRow("a", "p", "done", 1, 9))
        store.put_run(RunRow("c", "p", "failed", 2, 9))
        store.put_run(RunRow("b", "q", "done", 2, 9))
        store.put_run(RunRow("d", "p", "done", 3, 9))
        assert _names(store.list_runs()) == "dcba"
        assert _names(store.list_runs("done")) == "dba"
        assert _names(store.list_runs(plan="p")) == "dca"
        assert _names(store.list_runs("done", "p", 1)) == "d"
        last = store.list_runs(limit=2)[-1]
        store.delete_trace(last.run_id)
        assert _names(store.list_runs(before=last)) == "ba"

    def test_due_runs(self, store: StoreProtocol, clock: ManualClock) -> None:
        now = clock.ms
        for row in (
            RunRow("a", "p", "s", 1, 1, wake_ms=now),
            RunRow("b", "q", "s", 1, 1, wake_ms=now - 9, held_under="z"),
            RunRow("c", "p", "s", 1, now - 5, held_under="a"),
            RunRow("d", "p", "s", 1, 1, wake_ms=now + 1, held_under="m"),
            RunRow("e", "p", "s", 1, 1),
            RunRow("f", "other", "s", 1, 1, wake_ms=1),
        ):
            store.put_run(row)
        assert _names(store.due_runs(["p", "q"], "m", 9)) == "bca"
        assert _names(store.due_runs(["p", "q"], "m", 2)) == "bc"
        store.put_run(RunRow("a", "p", "s", 1, 1))
        clock.ms += 1
        assert _names(store.due_runs(["p"], "m", 9)) == "cd"

    def test_requests_keep_their_first_order(self, store: StoreProtocol) -> None:
        z, a, m = (
            RequestRow(i, run, True, 1, {"n": [1]}) for i, run in zip("zam", "tut", strict=True)
        )
        for row in (z, a, m, replace(z, is_open=False)):
            store.put_request(row)
        assert store.open_requests() == [a, m]
        assert store.get_request("z") == replace(z, is_open=False)
        store.put_request(z)
        store.open_requests()[0].body["n"].append(2)
        assert store.open_requests("t") == [z, m]
        assert store.open_requests(limit=2) == [z, a]
        assert store.get_request("unknown") is None
        with pytest.raises(TypeError):
            store.put_request(replace(z, body={"n": {1}}))

    def test_requests_are_listed_for_their_people(
        self, store: StoreProtocol, clock: ManualClock
    ) -> None:
        later = {"to": ["bo"], "escalate_to": ["Ann"], "escalate_ms": clock.ms + 1}
        routings = {"e": later, "d": {"to": ["ann", "leads"]}, "c": {}, "b": {"to": ["bo"]}}
        for id, routing in routings.items():
            store.put_request(RequestRow(id, "t", True, 1, {"plan": id, "routing": routing}))
        store.put_request(RequestRow("a", "t", True, 1, {}, "", clock.ms))
        keys = [listings.FOR_ANYONE, *(listings.key_for("to", name) for name in ("ANN", "leads"))]

        def found(plan: str | None = None, limit: int = 9, after: str | None = None) -> str:
            return "".join(row.id for row in store.listed_open(keys, plan, limit, after))

        assert found() == "dc"
        clock.ms += 1
        assert (found(), found("d"), found(limit=2), found(after="d")) == ("edc", "d", "ed", "c")
        store.put_request(RequestRow("d", "t", False, 1, {}))
        assert found() == "ec"
        store.delete_trace("t")
        store.put_request(RequestRow("e", "u", True, 1, {"routing": {"to": ["bo"]}}))
        assert found() == ""

    def test_closed_requests_are_listed_as_they_closed(self, store: StoreProtocol) -> None:
        for id in "abcd":
            store.put_request(RequestRow(id, "t", True, 1, {}))
        for id, by, ms in (("c", "ann", 5), ("a", None, 5), ("b", "Ann", 5), ("d", "bo", 4)):
            body = {"plan": id, "resolution": {"by": by, "at": as_iso(ms)}}
            store.put_request(RequestRow(id, "t", False, 1, body))

        def found(key: str = listings.CLOSED, plan: str | None = None, **given: Any) -> str:
            page: dict[str, Any] = {"limit": 9, "span": range(9), **given}
            rows = store.listed_closed([key], plan, **page)
            return "".join(row.id for row in rows)

        assert (found(), found(limit=1), found(after="a"), found(plan="c")) == (
            "bacd",
            "b",
            "cd",
            "c",
        )
        assert (found(span=range(5)), found(span=range(5, 6))) == ("d", "bac")
        assert found(listings.key_for("by", "ann")) == "bc"

    def test_requests_page_and_count(self, store: StoreProtocol, clock: ManualClock) -> None:
        for n, id in enumerate("edcba"):
            expires_ms = {"d": clock.ms, "c": clock.ms + 1}.get(id)
            kind, run = ("question", "u") if id == "a" else ("approval", "t")
            store.put_request(RequestRow(id, run, id != "e", n, {}, kind, expires_ms))

        def page(run_id: str | None, limit: int, after: str | None, unexpired: bool) -> str:
            return "".join(row.id for row in store.open_requests(run_id, limit, after, unexpired))

        assert page(None, 2, "e", False) == "dc"
        assert page(None, 2, None, True) == "cb"
        assert (page(None, 9, "c", True), page("t", 9, "c", True)) == ("ba", "b")
        assert page(None, 9, "unknown", False) == ""
        assert store.get_request("d") == RequestRow("d", "t", True, 1, {}, "approval", clock.ms)
        assert store.count_requests() == [("approval", 2, 2), ("question", 1, 4)]
        clock.ms += 1
        assert store.count_requests("t") == [("approval", 1, 3)]

    def test_runs_are_counted_and_filtered_across_plans(self, store: StoreProtocol) -> None:
        for n, id in enumerate("abcdef"):
            store.put_run(RunRow(id, "qp"[n % 2], "failed" if id == "e" else "done", n // 2, 9))
        assert store.count_runs() == [("p", "done", 3), ("q", "done", 2), ("q", "failed", 1)]
        assert _names(store.list_runs("done", None, 3, store.get_run("f"))) == "dcb"
        assert _names(store.list_runs("done", "p", 3, store.get_run("d"))) == "b"

    def test_summaries_go_with_their_transaction_and_trace(self, store: StoreProtocol) -> None:
        def write_and_fail() -> None:
            with store.transaction("t"):
                store.put_summary("t", "head", {"n": 3})
                raise KeyError

        for run, n in (("t", 1), ("t", 2), ("u", 9)):
            store.put_summary(run, "head", {"n": n})
        with pytest.raises(KeyError):
            write_and_fail()
        assert (store.get_summary("t", "head"), store.get_summary("t", "x")) == ({"n": 2}, None)
        store.delete_trace("t")
        assert (store.get_summary("t", "head"), store.get_summary("u", "head")) == (None, {"n": 9})

    def test_commits_are_read_by_kind(self, store: StoreProtocol) -> None:
        wanted = [add(store), add(store, slot="evidence"), add(store)]
        add(store, kind="other")
        add(store, mode="PROPOSE")
        add(store, "u")
        store.invalidate(wanted[0], "old")
        assert [record.id for record in store.read_kind("t", "k")] == wanted
        assert store.read_kind("unknown", "k") == []

    def test_cursors(self, store: StoreProtocol) -> None:
        assert store.get_cursor("audit") is None
        store.put_cursor("audit", "1")
        store.put_cursor("audit", "007")
        assert store.get_cursor("audit") == "007"

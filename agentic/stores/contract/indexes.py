"""The contract for claims, and for the indexes of runs, requests and cursors."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from agentic.errors import ClaimLost
from agentic.stores import RequestRow, RunRow, StoreProtocol
from agentic.stores.contract.support import ManualClock, add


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

    def test_cursors(self, store: StoreProtocol) -> None:
        assert store.get_cursor("audit") is None
        store.put_cursor("audit", "1")
        store.put_cursor("audit", "007")
        assert store.get_cursor("audit") == "007"

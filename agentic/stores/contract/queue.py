"""Priorities, searches, lines and workers."""

from dataclasses import replace

from agentic.stores.protocol import StoreProtocol
from agentic.stores.record import HIGH, LOW, RunRow, RunSearch


class QueueContract:
    def test_due_runs_go_by_priority(self, store: StoreProtocol) -> None:
        for ms, (id, priority) in enumerate((("a", LOW), ("b", LOW), ("c", 1), ("d", HIGH)), 1):
            store.put_run(RunRow(id, "p", "queued", 1, 1, ms, priority=priority))
        assert [run.run_id for run in store.due_runs(["p"], "", 9)] == list("dcab")
        assert [run.run_id for run in store.due_runs(["p"], "", 2, LOW)] == list("ad")
        assert (store.first_wake_ms(["queued"]), store.first_wake_ms(["waiting"])) == (1, None)

    def test_a_search_follows_the_row(self, store: StoreProtocol) -> None:
        row = RunRow("ab", "p", "queued", 5, 5, order_key="k", labels='{"a": "1"}')
        store.put_run(row)
        store.put_run(row := replace(row, created_ms=6, labels='{"a": "2"}'))
        assert store.list_runs(search=RunSearch((("a", "2"),), "a", range(6, 7))) == [row]
        for miss in (RunSearch((("a", "1"),)), RunSearch(prefix="b"), RunSearch(created=range(6))):
            assert store.list_runs(search=miss) == []

    def test_a_line_keeps_its_order(self, store: StoreProtocol) -> None:
        for id in "cabc":
            store.put_run(RunRow(id, "q" if id == "a" else "p", "queued", 1, 1))
            store.join_line("line", id)
        store.join_line("line", "b", has_turn=True)
        store.join_line("line", "b")
        assert store.read_line("line") == [("b", "p", True), ("c", "p", False), ("a", "q", False)]
        assert [run.run_id for run in store.read_line("line", 1, ["q"])] == ["a"]
        store.leave_line("line", "b")
        store.delete_trace("c")
        assert store.read_line("line") == [("a", "q", False)]

    def test_workers_and_claims_are_seen(self, store: StoreProtocol) -> None:
        claim = store.claim("w")
        store.put_worker("w", {"pid": 1})
        [worker] = store.list_workers()
        assert (worker.body, store.count_claimed(["w", "x"])) == ({"pid": 1}, 1)
        assert 0 <= store.real_clock.now_ms() - worker.seen_ms < 60_000
        assert claim is not None
        claim.release()
        store.put_worker("w", None)
        assert (store.list_workers(), store.count_claimed(["w"])) == ([], 0)

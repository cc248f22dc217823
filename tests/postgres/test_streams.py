from agentic import Context, HumanInterventionPortal, Plan, Runs
from agentic.operations.copying import copy_runs
from agentic.stores import SqliteStore


def test_chunks_and_a_budget_are_stored_backed_up_moved_and_pruned(store, tmp_path):
    def talk(ctx: Context):
        ctx.emit(f"{ctx.task_id}\0")
        ctx.spend(usd=1)

    plan, runs = Plan("p"), Runs(store)
    plan.add("b", talk).after(plan.add("a", talk))
    plan.run(run_id="r", store=store, budget={"usd": 1})
    [chunk] = runs.stream("r")
    runs.backup(tmp_path / "backup.db")
    assert list(Runs(tmp_path / "backup.db").stream("r")) == [chunk]
    with SqliteStore(tmp_path / "other.db") as other:
        plan.run(run_id="s", store=other, budget={"usd": 1})
        assert copy_runs(other, store).moved == ["s"]
    for request in (portal := HumanInterventionPortal(store)).pending():
        portal.approve(request.id, {"usd": 2})
        assert plan.run(run_id=request.run_id, store=store).spent == {"usd": 2}
        assert [chunk.value for chunk in runs.stream(request.run_id)] == ["a\0", "b\0"]
    assert runs.prune(0) == 2 and store.feed(None, 9) == []

from agentic import Plan, Runs, secret
from agentic.stores import MemoryStore
from tests.files.work import DATA, SHA, digest, frame, leak, make, make_later, total


def test_large_values_pass_between_tasks(executor):
    plan, store = Plan("large"), MemoryStore()
    plan.add("sync", digest, file=plan.add("make", make).output)
    plan.add("async", digest, file=plan.add("later", make_later).output)
    plan.add("total", total, table=plan.add("frame", frame).output)
    plan.add("leak", leak, token=secret("EXECUTOR_TEST_TOKEN"))
    plan.add("literal", digest, file=make())
    result = plan.run(store=store, executor=executor, check=False)
    assert "contains a secret" in result.tasks["leak"].failure.message
    assert [result.outputs[id] for id in ("sync", "async", "literal", "total")] == [*[SHA] * 3, 6]
    assert Runs(store).file(result.outputs["later"]).read() == DATA
    assert len(store.files_of(result.run_id)) == 2

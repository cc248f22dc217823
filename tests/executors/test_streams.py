from agentic import Context, Runs, secret, task
from tests.support import single


def test_chunks_and_spending_are_stored_from_every_executor(executor):
    @task(retries=1, retry_wait=0)
    def talk(ctx: Context, token: str):
        for n in range(30):
            ctx.emit(n)
        ctx.spend(usd=0.1 * ctx.attempt, tokens=2)
        ctx.emit(token)
        if ctx.attempt == 1:
            raise OSError

    run = single(talk, token=secret("EXECUTOR_TEST_TOKEN")).run(executor=executor)
    said = [*range(30), "[secret EXECUTOR_TEST_TOKEN]"]
    found = [(chunk.attempt, chunk.value) for chunk in Runs().stream(run.run_id)]
    assert found == [(attempt, value) for attempt in (1, 2) for value in said]
    assert run.spent == {"usd": 0.3, "tokens": 4}

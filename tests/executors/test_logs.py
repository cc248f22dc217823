import logging

from agentic import Runs, secret, task
from agentic.executors.task_log import KEPT_AT_EACH_END
from tests.support import single


def test_logs_are_stored_from_every_executor(executor):
    @task(retries=1, retry_wait=0)
    def talk(token: str):
        logging.getLogger("shop").debug("below the level")
        logging.getLogger("shop").warning("the token is %s", token)
        raise OSError

    run = single(talk, token=secret("EXECUTOR_TEST_TOKEN")).run(executor=executor, check=False)
    said = "the token is [secret EXECUTOR_TEST_TOKEN]"
    found = [(entry.attempt, entry.level, entry.message) for entry in Runs().logs(run.run_id)]
    assert found == [(1, "WARNING", said), (2, "WARNING", said)]


def test_a_flood_keeps_its_start_and_its_end(executor):
    def flood():
        log = logging.Logger("quiet")
        log.addHandler(logging.NullHandler())
        for n in range(200):
            log.info("%04900d", n)

    messages = [entry.message for entry in Runs().logs(single(flood).run(executor=executor).run_id)]
    kept = KEPT_AT_EACH_END // 5000
    assert messages.pop(kept) == f"[{200 - 2 * kept} messages left out]"
    assert [int(text[-3:]) for text in messages] == [*range(kept), *range(200 - kept, 200)]

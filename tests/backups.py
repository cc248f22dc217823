"""A store with a run in each state, and what its backup must hold."""

from agentic import Holds, HumanInterventionPortal, Kernel, Runs, each, task
from agentic.stores import SqliteStore
from tests.support import boom, inc, single

CAN_GO_ON = {"waiting", "queued", "failed"}


PAYING = single(task(inc, once=True), n=1)


def fill(store):
    PAYING.run(run_id="pruned", store=store)
    Runs(store).prune(0)
    asking = single(task(inc, approval=True), n=each([1, 2]))
    single(inc, n=each(list(range(200)))).run(run_id="completed", store=store)
    single(boom).run(run_id="failed", store=store, check=False)
    asking.submit(run_id="queued", store=store)
    for run_id in ("waiting", "cancelled"):
        asking.run(run_id=run_id, store=store)
    Runs(store).cancel("cancelled")
    Holds(store).hold("mail", by="on-call")
    note = Kernel(store=store).write("tool", "percepts", "COMMIT", "k", {}, "no run")
    store.invalidate(note.id, "wrong")
    store.put_cursor("copy\tmoved", "receipt")


def marked(store):
    return {run.run_id for run in store.list_runs() if store.latest(run.run_id, "run:restored")}


def assert_is_backup_of(store, path):
    with SqliteStore(path) as copy:
        assert (marked(copy), marked(store)) == (CAN_GO_ON, set())
        assert copy.list_runs() == store.list_runs()
        for id in ("no run", "agentic:holds", *(run.run_id for run in store.list_runs())):
            records = store.read(id)
            assert copy.read(id)[: len(records)] == records and Kernel(store=copy).verify(id).ok
            assert len(copy.read(id)) == len(records) + (id in CAN_GO_ON)
        assert HumanInterventionPortal(copy).pending() == HumanInterventionPortal(store).pending()
        assert Holds(copy).list() == Holds(store).list()
        assert copy.get_cursor("copy\tmoved") == "receipt"
        assert PAYING.run(run_id="pruned", store=copy).status == "waiting"

from datetime import UTC, datetime, timedelta

from agentic import Plan, RunWorker, ask, task

NOON = datetime(2027, 1, 4, 12, 0, 30, tzinfo=UTC)
HOUR = timedelta(hours=1)


def at(due):
    return {"at": f"{due:%d %H:%M}"}


def hourly(effects=None, cron="0 * * * *", *, plan="job", asks=False, once=False, **options):
    """Its task notes each due time in `effects`, as in "04 13:00"."""
    effects, made = [] if effects is None else effects, Plan(plan)
    step = made.add("note", task(lambda at: effects.append(at), once=once), at=made.input["at"])
    if asks:
        made.add("sign", ask("Sign?")).after(step)
    made.schedule(cron, **{"inputs": at} | options)
    return made


def started(plan, store):
    worker = RunWorker([plan], store)
    assert worker.run_until_idle() == {}
    return worker


def after(hours, store, *workers):
    store.clock.advance(hours * HOUR)
    for worker in workers:
        assert worker.run_until_idle() == {}


def ids(store):
    return sorted(row.run_id for row in store.list_runs())

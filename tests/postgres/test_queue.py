"""The queue on PostgreSQL, and submitting inside an application's transaction."""

import asyncio
import subprocess

import psycopg
import pytest
import sqlalchemy
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from agentic import File, InputError, Plan, Runs, RunWorker
from agentic.clock import ManualClock
from agentic.operations.copying import copy_runs
from agentic.stores import SqliteStore
from agentic.stores.postgres import PostgresStore
from tests.postgres.server import sql
from tests.runs import test_queue as queue
from tests.runs.test_queue import noting, shape, work  # noqa: F401
from tests.support import script, single, until

globals().update({k: v for k, v in vars(queue).items() if "test_" in k and "bad_opt" not in k})


@pytest.fixture
def store(url):
    with PostgresStore(url, ManualClock()) as opened:
        yield opened


@pytest.fixture
def plan():
    echo = Plan("echo")
    echo.add("t", lambda text: text, text=echo.input["text"])
    return echo


def ids(url):
    with PostgresStore(url) as store:
        return sorted(run.run_id for run in store.list_runs())


def test_the_run_exists_if_and_only_if_the_transaction_commits(url, plan):
    inputs = {"text": "100% é \0 :run"}
    with psycopg.connect(url, row_factory=dict_row, cursor_factory=psycopg.RawCursor) as connection:
        plan.submit(inputs, run_id="undone", connection=connection)
        connection.rollback()
        for _ in range(2):
            plan.submit(inputs, run_id="kept", connection=connection, labels={"a": "b"})
        with pytest.raises(InputError, match="other inputs"):
            plan.submit({"text": "x"}, run_id="kept", connection=connection)
        assert connection.execute("SHOW search_path").fetchone() == {
            "search_path": '"$user", public'
        }
        assert ids(url) == []
    RunWorker(plan).run_until_idle()
    with PostgresStore(url) as store:
        [run] = Runs(store).list(labels={"a": "b"})
        assert (ids(url), run.outputs) == (["kept"], {"t": inputs["text"]})
        assert Runs(store).verify("kept").ok
        assert store.feed(None, 1)[0][1].kind == "run:inputs"


def test_a_file_goes_with_the_transaction(url):
    def read(file: File):
        return file.read().decode()

    plan = Plan("p")
    plan.add("t", read, file=plan.input["file"])
    with psycopg.connect(url) as connection:
        plan.submit({"file": File.of(b"abc")}, run_id="r", connection=connection)
    assert plan.run(run_id="r").outputs == {"t": "abc"}


def test_an_open_transaction_holds_up_no_run_and_a_late_commit_waits_its_turn(store, url):
    plan, asking = single(noting(seen := [])), queue.changed_plans()[1]
    plan.submit(run_id="exists", store=store, order_key="k")
    with psycopg.connect(url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        for run_id in ("exists", "late"):
            plan.submit(run_id=run_id, store=store, order_key="k", connection=connection)
        asking.submit(run_id="asking", store=store, order_key="k")
        asking.submit(run_id="asking", store=store, connection=connection)
        work(store, plan, asking)
    work(store, plan, asking)
    assert (seen, store.get_run("asking").status) == (["exists"], "waiting")
    Runs(store).cancel("asking")
    work(store, plan)
    assert seen == ["exists", "late"]


def test_a_connection_that_cannot_carry_the_run_is_refused(url, plan):
    sql(url, "DROP DATABASE IF EXISTS elsewhere")
    sql(url, "CREATE DATABASE elsewhere")
    engine = sqlalchemy.create_engine(
        url.replace("://", "+psycopg://"), poolclass=sqlalchemy.NullPool
    )
    lite = sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool)
    with (
        psycopg.connect(url, dbname="elsewhere") as elsewhere,
        psycopg.connect(url, autocommit=True) as auto,
        engine.connect().execution_options(isolation_level="AUTOCOMMIT") as auto_too,
        lite.connect() as other_kind,
    ):
        for connection, why in [
            (elsewhere, "another database"),
            (auto, "autocommit"),
            (auto_too, "autocommit"),
            (other_kind, "sqlite"),
            (engine, "not a Engine"),
        ]:
            with pytest.raises(InputError, match=why):
                plan.submit({"text": ""}, connection=connection)
        with auto.transaction():
            plan.submit({"text": ""}, run_id="r", connection=auto)
    assert ids(url) == ["r"]


@pytest.mark.parametrize("opened", [sqlalchemy.Engine.connect, Session])
def test_sqlalchemy_knows_of_the_write(url, plan, opened):
    engine = sqlalchemy.create_engine(
        url.replace("://", "+psycopg://"), poolclass=sqlalchemy.NullPool
    )
    with opened(engine) as connection:
        plan.submit({"text": ""}, run_id="kept", connection=connection)
        connection.commit()
        plan.submit({"text": ""}, run_id="undone", connection=connection)
    assert ids(url) == ["kept"]


def test_async_connections(url, plan):
    async def main():
        engine = create_async_engine(url.replace("://", "+psycopg://"))
        async with await psycopg.AsyncConnection.connect(url) as raw, AsyncSession(engine) as orm:
            for name, connection in (("raw", raw), ("orm", orm)):
                with pytest.raises(InputError, match="asubmit"):
                    plan.submit({"text": ""}, connection=connection)
                await plan.asubmit({"text": ""}, run_id="undone", connection=connection)
                await connection.rollback()
                await plan.asubmit({"text": ""}, run_id=name, connection=connection)
                await connection.commit()
        await engine.dispose()

    asyncio.run(main())
    assert ids(url) == ["orm", "raw"]


def test_djangos_atomic(url, tmp_path):
    source = """
        import contextlib, os, django, pytest
        from django.conf import settings
        from psycopg.conninfo import conninfo_to_dict
        from agentic import InputError, Plan

        where = conninfo_to_dict(os.environ["AGENTIC_STORE"])
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": where.pop("dbname")}
        settings.configure(DATABASES={"default": {**database, "OPTIONS": where}})
        django.setup()
        from django.db import connection, transaction

        plan = Plan("p")
        plan.add("t", lambda: 1)
        with transaction.atomic():
            plan.submit(run_id="kept", connection=connection.connection)
            with contextlib.suppress(KeyError), transaction.atomic():
                plan.submit(run_id="undone", connection=connection.connection)
                raise KeyError
        with pytest.raises(InputError, match="autocommit"):
            plan.submit(connection=connection.connection)
    """
    subprocess.run(script(tmp_path, source), check=True)
    assert ids(url) == ["kept"]


@pytest.mark.parametrize("way", ["copy", "backup"])
def test_the_queue_goes_with_a_copy_and_a_backup(store, tmp_path, way):
    plan, path = single(noting(seen := [])), tmp_path / "copy.db"
    for run_id in "cab":
        plan.submit(run_id=run_id, store=store, order_key="k", labels={"l": "1"}, priority="low")
    assert plan.run(run_id="b", store=store).status == "queued"
    if way == "backup":
        Runs(store).backup(path)
    with SqliteStore(path, store.clock) as copy:
        if way == "copy":
            assert list(copy_runs(store, copy, ["c"]).refused) == ["c"]
            assert copy_runs(store, copy).moved == ["c", "a", "b"]
        work(copy, plan)
        assert seen == ["c", "a", "b"]
        assert [run.priority for run in Runs(copy).list(labels={"l": "1"})] == ["low"] * 3
        assert Runs(copy).prune(0) == 3
        assert copy._rows("SELECT run_id FROM labels UNION SELECT run_id FROM lines") == []


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_killed_worker_is_gone_and_its_run_is_stuck(url, tmp_path, monkeypatch, kind):
    if kind == "sqlite":
        monkeypatch.setenv("AGENTIC_STORE", str(tmp_path / "other.db"))
    source = """
        import time
        from agentic import Plan, RunWorker
        plan = Plan("p")
        plan.add("t", lambda: print(flush=True) or time.sleep(600))
        plan.submit(run_id="r")
        RunWorker(plan).run()
    """
    with subprocess.Popen(script(tmp_path, source), stdout=subprocess.PIPE) as worker:
        try:
            worker.stdout.readline()
            runs = Runs()
            assert ([w.pid for w in runs.workers()], runs.get("r").stuck) == ([worker.pid], None)
        finally:
            worker.kill()
    with runs.store:
        until(lambda: not runs.workers())
        assert "driver died" in runs.get("r").stuck and "no live worker" in runs.get("r").stuck

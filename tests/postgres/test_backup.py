"""Backing up PostgreSQL, and restoring it."""

import subprocess

import pytest
from click.testing import CliRunner

from agentic import HumanInterventionPortal, Runs
from agentic.cli import main
from agentic.errors import StoreError
from agentic.operations.backup import back_up
from agentic.stores import SqliteStore, open_store, transfer
from tests.backups import CAN_GO_ON, assert_is_backup_of, fill, marked
from tests.postgres.server import binaries, sql
from tests.support import inc, single


def agentic(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_a_backup_is_whole_and_goes_back_into_an_empty_database(url, tmp_path):
    with open_store(url) as store:
        fill(store)
        store.put_cursor("subscription\tmail", '["900", null, 0]')
        agentic("backup", file := tmp_path / "copy.db")
        assert_is_backup_of(store, file)
    with SqliteStore(file) as copy:
        assert copy.get_cursor("subscription\tmail") is None
    sql(url, "DROP SCHEMA agentic CASCADE")
    agentic("copy", file, url)
    with open_store(url) as store:
        assert marked(store) == CAN_GO_ON and len(store.open_requests()) == 3


def test_a_backup_is_of_one_moment_and_keeps_no_writer_waiting(store, tmp_path, monkeypatch):
    fill(store)
    export, portal = transfer.export, HumanInterventionPortal(store)

    def write_meanwhile(*arguments):
        single(inc, n=1).run(store=store)
        for request in portal.pending():
            portal.approve(request.id)
        return export(*arguments)

    before = portal.pending()
    monkeypatch.setattr(transfer, "export", write_meanwhile)
    back_up(store, tmp_path / "copy.db")
    with SqliteStore(tmp_path / "copy.db") as copy:
        assert len(copy.list_runs()) == 5
        assert (
            HumanInterventionPortal(copy).pending() == Runs(copy).get("waiting").requests == before
        )


def test_a_broken_chain_is_not_made_to_look_whole(store, url, tmp_path):
    single(inc, n=1).run(store=store)
    sql(url, "DELETE FROM agentic.records WHERE seq = (SELECT max(seq) FROM agentic.records)")
    with pytest.raises(StoreError, match="pg_dump"):
        back_up(store, tmp_path / "copy.db")
    assert not (tmp_path / "copy.db").exists() and store.list_runs()


def test_a_dump_is_marked_once_it_is_restored(url, tmp_path):
    with open_store(url) as store:
        fill(store)
    dump, folder = tmp_path / "plans.dump", (binaries() / "pg_ctl").resolve().parent
    options = ["--format", "custom", "--schema", "agentic", "--file", dump]
    subprocess.run([folder / "pg_dump", *options, url], check=True)
    sql(url, "DROP SCHEMA agentic CASCADE")
    subprocess.run([folder / "pg_restore", "--dbname", url, dump], check=True)
    agentic("mark-restored")
    with open_store(url) as store:
        assert marked(store) == CAN_GO_ON

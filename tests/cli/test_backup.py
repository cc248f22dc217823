"""`agentic backup` and `mark-restored`, on SQLite."""

import json
import os
import shutil
import threading
from contextlib import closing
from pathlib import Path
from sqlite3 import connect

import pytest

from agentic import InputError, Runs, task
from agentic.errors import StoreError
from agentic.operations import backup
from agentic.stores import MemoryStore, SqliteStore
from tests.backups import CAN_GO_ON, assert_is_backup_of, fill, marked
from tests.support import inc, single


def test_a_live_stores_backup_is_whole_private_and_marked(cli, store_path):
    with SqliteStore(store_path) as store:
        fill(store)
        said = json.loads(cli("backup", "new/copy.db", "--json").stdout)
        assert said == {"path": "new/copy.db", "marked": len(CAN_GO_ON)}
        assert [path.name for path in Path("new").iterdir()] == ["copy.db"]
        assert Path("new/copy.db").stat().st_mode & 0o777 == 0o600
        assert_is_backup_of(store, "new/copy.db")


def test_backups_beside_a_writer_are_consistent_and_cost_it_no_commit(store_path, spawn):
    is_over, plan, done = threading.Event(), single(inc, n=1), []

    def write():
        while not is_over.is_set():
            done.append(plan.run(store=store).run_id)

    with SqliteStore(store_path) as store:
        (writer := threading.Thread(target=write)).start()
        try:
            for n in range(3):
                before = list(done)
                backup.back_up(store, f"{n}.db")
                with SqliteStore(f"{n}.db") as copy:
                    ids = {run.run_id for run in copy.list_runs()}
                    assert ids >= set(before) and all(Runs(copy).verify(id).ok for id in ids)
        finally:
            is_over.set()
            writer.join()
        # Had the backup dropped this process's locks, that one would delete the live log.
        assert spawn("inbox").wait() == 0
        plan.run(run_id="last", store=store)
        assert spawn("verify", "last").wait() == 0


@pytest.mark.parametrize("by", ["backup", "file copy"])
def test_a_restored_run_asks_before_it_pays_again(cli, store_path, by):
    paid = []
    plan = single(task(lambda: paid.append(1), once=True))
    plan.submit(run_id="r")
    if by == "backup":
        assert Runs().backup("copy.db") == 1
    else:
        with closing(connect(store_path)) as live, closing(connect("copy.db")) as copy:
            live.backup(copy)
        cli("mark-restored", "--store", "copy.db")
    assert plan.run(run_id="r").status == "completed"
    [request] = plan.run(run_id="r", store="copy.db").requests
    assert (request.kind, paid) == ("approval", [1])


def test_a_store_of_an_earlier_format_is_left_as_it_is(cli):
    shutil.copy(Path(__file__).parents[1] / "fixtures/store_0_1.db", "old.db")
    before = Path("old.db").read_bytes()
    cli("backup", "copy.db", "--store", "old.db")
    assert Path("old.db").read_bytes() == before
    assert Runs("copy.db").list()


@pytest.mark.parametrize(
    "name",
    ["taken", "dangling", "stale", "s.db", "s.db-wal", ".", "", ":memory:", "postgres://h/d"],
)
def test_it_replaces_nothing(cli, name):
    SqliteStore("s.db").close()
    Path("taken").write_text("mine")
    Path("stale-wal").write_text("an old log")
    Path("dangling").symlink_to("nowhere")
    before = sorted(Path().iterdir())
    cli("backup", name, "--store", "s.db", code=2)
    assert (sorted(Path().iterdir()), Path("taken").read_text()) == (before, "mine")


def test_a_name_taken_meanwhile_is_not_replaced(store_path, monkeypatch):
    monkeypatch.setattr(backup, "sync_to_disk", lambda path: Path("copy.db").write_text("mine"))
    with SqliteStore(store_path) as store, pytest.raises(StoreError, match="new name"):
        backup.back_up(store, "copy.db")
    assert Path("copy.db").read_text() == "mine"


def test_an_interrupted_backup_leaves_nothing(store_path, monkeypatch):
    def interrupt(*_):
        assert not Path("new/copy.db").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr(backup, "_mark", interrupt)
    with SqliteStore(store_path) as store, pytest.raises(KeyboardInterrupt):
        fill(store)
        backup.back_up(store, "new/copy.db")
    assert list(Path("new").iterdir()) == []


def test_the_file_is_synced_before_it_is_named_and_its_folder_after(store_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, file.exists())))
    with SqliteStore(store_path) as store:
        backup.back_up(store, file := Path("copy.db"))
    assert synced[-2:] == [(file.stat().st_ino, False), (Path().stat().st_ino, True)]


def test_what_is_no_store_is_not_backed_up(cli):
    Path("empty.db").touch()
    for source in ("missing.db", "empty.db", "plans.py", ":memory:"):
        cli("backup", "copy.db", "--store", source, code=2)
    with pytest.raises(InputError, match="SQLite file or a PostgreSQL"):
        backup.back_up(MemoryStore(), "copy.db")
    assert not Path("copy.db").exists()


def test_a_store_restored_by_other_means_gets_the_same_mark(cli, store_path):
    with SqliteStore(store_path) as store:
        fill(store)
        assert "3 unfinished runs" in cli("mark-restored").stdout
        assert marked(store) == CAN_GO_ON

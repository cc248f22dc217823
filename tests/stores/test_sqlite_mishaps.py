"""A store's files are copied, linked, deleted or replaced while real processes have it open."""

import os
import shutil
import signal
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agentic.errors import StoreError
from agentic.stores import SqliteStore
from agentic.stores.contract.support import add
from agentic.stores.sqlite import checkpoints, locks, pool
from tests.stores.support import heard, shell, tell
from tests.support import until

COUNT = "SELECT count(*) FROM records"
HOLDER = """
    checkpoints.QUIET_SECONDS = 30
    store = open_store(None)
    claim = store.claim("t")
    say(add(store))
    sys.stdin.readline()
    try:
        with store.transaction("t", claim):
            add(store)
        say("stored")
    except StoreError as error:
        say(error)
    store.close()
"""


@pytest.fixture(autouse=True)
def store_path(tmp_path, monkeypatch):
    """In a folder of its own."""
    path = tmp_path / "live/agentic.db"
    monkeypatch.setenv("AGENTIC_STORE", str(path))
    return path


def records_in(path):
    with SqliteStore(path) as store:
        assert store.audit("t").problem is None
        assert store._rows("PRAGMA integrity_check") == [("ok",)]
        return len(store.read("t"))


def records_in_a_copy(path):
    """None while a checkpoint tears the copy."""
    copy = shutil.copyfile(path, path.parent.parent / "copy.db")
    with closing(sqlite3.connect(f"{copy.as_uri()}?immutable=1", uri=True)) as database:
        try:
            return database.execute(COUNT).fetchone()[0]
        except sqlite3.DatabaseError:
            return None


def link_folder(path, name="linked"):
    """As `cp -al` does."""
    return (
        shutil.copytree(path.parent, path.parent.parent / name, copy_function=os.link) / path.name
    )


@pytest.mark.parametrize("visit", [records_in, lambda path: int(shell(path, COUNT))])
def test_archiving_the_files_loses_no_commit(start, store_path, visit):
    child = start("""
        import shutil
        checkpoints.QUIET_SECONDS = 30
        store = open_store(None)
        while True:
            add(store)
            shutil.make_archive(path.parent.parent / "all", "zip", path.parent)
            say("archived")
            sys.stdin.readline()
    """)
    for count in (1, 2, 3):
        assert heard(child) == "archived"
        index = Path(f"{store_path}-shm")
        # Whoever takes itself for the first user cuts the index short, under the others' feet.
        os.truncate(index, 65536)
        assert visit(store_path) == count
        assert index.stat().st_size == 65536
        tell(child)
    assert heard(child) == "archived"
    child.kill()
    child.wait()
    assert records_in(store_path) == 4


def test_writers_and_readers_go_on_while_threads_keep_opening_the_files(start, store_path):
    script = """
        import time
        checkpoints.QUIET_SECONDS = 0.002
        store = open_store(None)
        def meddle():
            while True:
                read_every_file()
                time.sleep(0.0002)
        threading.Thread(target=meddle, daemon=True).start()
        say("ready")
        for n in range(40):
            add(store, text="x" * 9_000)
            assert n % 4 or store.audit("t").problem is None
    """
    children = [start(script) for _ in range(2)]
    assert [heard(child) for child in children] == ["ready"] * 2
    while any(child.poll() is None for child in children):
        shell(store_path, "PRAGMA user_version")
    assert [child.returncode for child in children] == [0, 0]
    assert records_in(store_path) == 80


def test_a_read_keeps_its_snapshot_though_its_process_opened_the_files(start, store_path):
    with SqliteStore(store_path) as store:
        for _ in range(50):
            add(store, payload={"text": "x" * 1000})
    reader = start("""
        with open_store(None)._snapshot() as connection:
            connection.rows("SELECT * FROM store")
            read_every_file()
            say("reading")
            sys.stdin.readline()
            say(connection.rows("SELECT count(*) FROM records WHERE payload > ''"))
    """)
    assert heard(reader) == "reading"
    with SqliteStore(store_path) as store:
        store.delete_trace("t")
        add(store, payload={"text": "y" * 3_000_000})
    tell(reader)
    assert heard(reader) == "[(50,)]"


def test_closing_a_store_leaves_the_applications_own_connection_its_locks(start, store_path):
    child = start("""
        import sqlite3
        with open_store(None) as store:
            add(store)
            own = sqlite3.connect(path)
            own.execute("SELECT * FROM store").fetchall()
        say("closed")
        sys.stdin.read()
    """)
    assert heard(child) == "closed"
    assert records_in(store_path) == 1
    assert Path(f"{store_path}-wal").exists()


def test_no_reader_gets_in_while_a_new_store_is_switched_to_its_log(start, store_path):
    child = start("""
        from agentic.stores.sqlite.connection import Connection

        def wait_and_run(connection, sql, *parameters, run=Connection.run):
            if sql == "PRAGMA journal_mode = WAL":
                read_every_file()
                say("switching")
                sys.stdin.readline()
            return run(connection, sql, *parameters)

        Connection.run = wait_and_run
        say(open_store(None)._rows("SELECT * FROM pragma_journal_mode, pragma_page_size"))
    """)
    assert heard(child) == "switching"
    with (
        closing(sqlite3.connect(store_path, timeout=0)) as reader,
        pytest.raises(sqlite3.OperationalError, match="locked"),
    ):
        reader.execute("PRAGMA user_version")
    tell(child)
    assert heard(child) == "[('wal', 2048)]"


def replace(path):
    Path(shutil.copy(path, f"{path}~")).replace(path)


@pytest.mark.parametrize("mishap", [Path.unlink, replace])
@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
def test_a_file_that_is_deleted_or_replaced_stops_everyone(start, store_path, suffix, mishap):
    holder = start(HOLDER)
    heard(holder)
    mishap(Path(f"{store_path}{suffix}"))
    with pytest.raises(StoreError, match="close it in every process"):
        SqliteStore(store_path)
    tell(holder)
    assert f"agentic.db{suffix} was" in heard(holder)
    assert holder.wait() == 0
    # The one commit was only in the log. It is saved wherever the database is still there.
    assert records_in(store_path) == (1 if suffix else 0)


@pytest.mark.parametrize("mishap", [shutil.rmtree, lambda folder: folder.rename(f"{folder}~")])
def test_a_store_whose_folder_has_gone_takes_no_more_calls(kind_of_locks, store_path, mishap):
    store = SqliteStore(store_path)
    add(store)
    mishap(store_path.parent)
    with SqliteStore(store_path) as new:
        for call in (add, lambda store: store.read("t")):
            with pytest.raises(StoreError, match=r"deleted or moved|replaced"):
                call(store)
        add(new, "new")
        store.close()
        add(new, "new")
    assert SqliteStore(store_path).last_seqs(["t", "new"]) == [0, 2]


@pytest.mark.parametrize("suffix", ["", "-wal"])
def test_a_commit_into_a_deleted_file_is_not_reported_as_stored(store_path, suffix):
    store = SqliteStore(store_path)
    with pytest.raises(StoreError, match="was deleted"), store.transaction("t"):
        add(store)
        Path(f"{store_path}{suffix}").unlink()
    with pytest.raises(StoreError, match="close it in every process"):
        SqliteStore(store_path)


@pytest.mark.parametrize("is_idle", [True, False])
@pytest.mark.parametrize("source", ["backup", "another store"])
def test_a_file_copied_over_an_open_store_is_noticed_and_kept_whole(
    store_path, tmp_path, monkeypatch, source, is_idle
):
    other = tmp_path / "other.db"
    for _ in range(5):
        with SqliteStore(store_path if source == "backup" else other) as store:
            add(store)
    if source == "backup":
        shutil.copy(store_path, other)
    with SqliteStore(store_path) as store:
        add(store)
    monkeypatch.setattr(checkpoints, "QUIET_SECONDS", 30)
    with SqliteStore(store_path) as store:
        store.read("t") if is_idle else add(store)
        shutil.copy2(other, store_path)
        with pytest.raises(StoreError, match="overwritten"):
            add(store)
    assert records_in(store_path) == 5


def test_a_copy_that_was_used_elsewhere_is_noticed_too(store_path, tmp_path):
    SqliteStore(store_path).close()
    other = shutil.copy(store_path, tmp_path / "other.db")
    with SqliteStore(other) as copy:
        add(copy)
    with SqliteStore(store_path) as store, pytest.raises(StoreError, match="overwritten"):
        shutil.copy(other, store_path)
        store.read("t")
    assert records_in(store_path) == 1


@pytest.mark.parametrize("is_renamed", [True, False])
def test_this_process_cannot_open_what_is_left_either(kind_of_locks, store_path, is_renamed):
    with SqliteStore(store_path):
        renamed = store_path.rename(store_path.with_name("renamed.db"))
        with pytest.raises(StoreError, match="open under another name"):
            SqliteStore(renamed if is_renamed else store_path)


def test_a_further_connection_makes_no_second_log(store_path):
    with SqliteStore(store_path) as store, store._snapshot():
        Path(f"{store_path}-wal").unlink()
        with pytest.raises(StoreError, match="was deleted"):
            store.read("t")
        assert not Path(f"{store_path}-wal").exists()


def test_touching_or_vacuuming_an_open_store_is_no_mishap(store_path):
    with SqliteStore(store_path) as store:
        add(store)
        os.utime(store_path, (1, 1))
        add(store)
        shell(store_path, "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        add(store)
    assert records_in(store_path) == 3


def link_file(path):
    path.with_name("alias.db").hardlink_to(path)
    return path.with_name("alias.db")


@pytest.mark.parametrize("link", [link_file, link_folder])
def test_a_hard_link_is_refused_and_the_store_goes_on(start, store_path, link):
    def assert_refused():
        with pytest.raises(StoreError, match=f"hard link to the store {store_path}"):
            SqliteStore(alias)

    holder = start(HOLDER)
    heard(holder)
    alias = link(store_path)
    assert_refused()
    with SqliteStore(store_path):
        assert_refused()
    tell(holder)
    assert (heard(holder), holder.wait()) == ("stored", 0)
    assert_refused()
    with SqliteStore(store_path) as store:
        add(store)
    assert records_in(store_path) == 3
    # The link is now the only name, and must not bring back an old log.
    store_path.unlink()
    assert records_in(alias) == 3


def test_a_store_that_was_renamed_while_open_gets_no_second_driver(start, store_path):
    holder = start(HOLDER)
    heard(holder)
    renamed = store_path.rename(store_path.with_name("renamed.db"))
    with pytest.raises(StoreError, match="open under another name"):
        SqliteStore(renamed)
    tell(holder)
    assert "deleted or moved" in heard(holder)
    assert (holder.wait(), records_in(renamed)) == (0, 1)


def test_a_store_that_was_moved_is_at_home_there(store_path, tmp_path):
    with SqliteStore(store_path) as store:
        add(store)
    moved = store_path.parent.rename(tmp_path / "moved") / store_path.name
    assert records_in(moved) == 1
    with pytest.raises(StoreError, match="hard link"):
        SqliteStore(link_folder(moved))
    assert records_in(moved) == 1


def test_the_one_file_of_an_idle_store_is_whole(kind_of_locks, store_path):
    with SqliteStore(store_path) as store:
        for count in (25, 50):
            for _ in range(25):
                add(store)
            until(lambda: Path(f"{store_path}-wal").stat().st_size == 0)
            assert records_in_a_copy(store_path) == count


def test_a_long_read_only_puts_off_the_whole_file(store_path):
    with SqliteStore(store_path) as store, closing(sqlite3.connect(store_path)) as reader:
        reader.execute("BEGIN").execute(COUNT).fetchall()
        add(store)
        until(lambda: store._rows("SELECT checkpoints > 1 FROM store") == [(1,)])
        reader.rollback()
        until(lambda: records_in_a_copy(store_path) == 1)


@pytest.mark.parametrize(
    "script",
    [
        "store = open_store(None); add(store)",
        "import atexit; atexit.register(add, open_store(None))",
        "import multiprocessing as m; store = open_store(None)\n"
        "m.get_context('fork').Process(target=add, args=(store,)).start()",
    ],
)
def test_a_process_that_never_closed_its_store_leaves_a_whole_file(start, store_path, script):
    with SqliteStore(store_path):
        assert start(script).wait() == 0
        assert records_in_a_copy(store_path) == 1


def test_a_reader_moves_a_killed_process_commits_into_the_file(start, store_path, monkeypatch):
    monkeypatch.setattr(pool, "LEFTOVER_SECONDS", 0)
    with SqliteStore(store_path) as store:
        holder = start(HOLDER)
        heard(holder)
        holder.kill()
        holder.wait()
        until(lambda: store.last_seq("t") and records_in_a_copy(store_path) == 1)


def test_nothing_is_reported_as_stored_once_the_keeper_has_gone(store_path, monkeypatch):
    monkeypatch.setattr(locks, "HAS_OPEN_FILE_LOCKS", False)
    monkeypatch.setattr(locks._KeptLocks, "keeper", None)
    with SqliteStore(store_path) as store:
        with pytest.raises(StoreError, match="holds its locks"), store.transaction("t"):
            add(store)
            locks._KeptLocks.keeper._line.shutdown(socket.SHUT_RDWR)
        for call in (add, lambda store: store.claim("t")):
            with pytest.raises(StoreError, match="holds its locks"):
                call(store)
    with SqliteStore(store_path) as store:
        assert store.claim("t") is not None


def test_ctrl_c_leaves_a_process_its_locks(start, store_path):
    child = start(f"""
        import signal
        os.setpgid(0, 0)
        store = open_store(None)
        claim = store.claim("t")
        signal.signal(signal.SIGINT, lambda *_: None)
        os.killpg(os.getpid(), {signal.SIGINT:d})
        with store.transaction("t", claim):
            add(store)
        say("stored")
    """)
    assert heard(child) == "stored"

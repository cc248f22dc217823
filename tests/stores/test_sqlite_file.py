import fcntl
import gc
import os
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from agentic.errors import StoreError
from agentic.stores import MemoryStore, RunRow, SqliteStore, open_store
from agentic.stores.contract.support import add
from agentic.stores.sqlite import checkpoints
from agentic.stores.sqlite import connection as sqlite_connection
from agentic.stores.sqlite.format import FORMAT_VERSION
from agentic.stores.sqlite.pool import MOST_IDLE


@pytest.fixture
def never_idle(monkeypatch):
    monkeypatch.setattr(checkpoints, "QUIET_SECONDS", 30)


def write_format(path, version):
    sql(path, (Path(__file__).parent / f"format_{version}.sql").read_text(encoding="utf-8"))


def sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_default_store_is_private(tmp_path, monkeypatch):
    monkeypatch.delenv("AGENTIC_STORE")
    monkeypatch.chdir(tmp_path)
    with open_store(None) as store:
        add(store)
        store.claim("t")
        assert store.path == str(tmp_path.resolve() / ".agentic/agentic.db")
        made = list(tmp_path.rglob("*"))
        assert len(made) == 4
        for path in made:
            assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)


def test_open_store(store_path):
    memory = MemoryStore()
    assert open_store(memory) is memory
    add(open_store(None))
    assert open_store(store_path, create=False).last_seq("t") == 1
    for wrong in (42, MemoryStore, "", "a\0b"):
        with pytest.raises(StoreError):
            open_store(wrong)


def test_a_missing_store_is_not_created_for_a_reader(tmp_path):
    with pytest.raises(StoreError, match=r"no store at .*typo\.db.*--store"):
        open_store(tmp_path / "new/typo.db", create=False)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("form", [str, Path])
@pytest.mark.parametrize("create", [True, False])
def test_a_url_is_refused_without_its_password(form, create, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StoreError, match="mysql:// URL") as raised:
        open_store(form("mysql://app:hunter2@db.invalid/runs"), create=create)
    assert "hunter2" not in str(raised.value)
    assert contents(tmp_path) == {}


def newer_format(path):
    SqliteStore(path).close()
    sql(path, "PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Path.mkdir, "is a directory"),
        (os.mkfifo, "not a SQLite database"),
        (lambda path: path.write_text("x"), "not a SQLite database"),
        (lambda path: path.write_text("notes\n" * 999), "not a database.*another path"),
        (lambda path: sql(path, "CREATE TABLE records (a)"), "another program's"),
        (lambda path: sql(path, "PRAGMA journal_mode=WAL; CREATE TABLE a (a)"), "another program"),
        (lambda path: sql(path, "PRAGMA user_version = 1"), "another program's"),
        (newer_format, "format 99.*upgrade"),
    ],
)
def test_what_is_no_store_is_refused_untouched(make, message, store_path):
    make(store_path)
    before = contents(store_path.parent)
    with pytest.raises(StoreError, match=message) as raised:
        SqliteStore(store_path)
    assert store_path.name in str(raised.value)
    assert contents(store_path.parent) == before


def test_a_path_under_a_file_is_refused(store_path):
    store_path.write_text("notes")
    with pytest.raises(StoreError, match="cannot open the store"):
        SqliteStore(store_path / "inner.db")


def test_a_damaged_store_gives_store_errors(store_path):
    with SqliteStore(store_path) as store:
        add(store)
    sql(store_path, "UPDATE records SET payload = '{'")
    with SqliteStore(store_path) as store, pytest.raises(StoreError, match="percepts:t:1"):
        store.read("t")
    whole = store_path.read_bytes()
    store_path.write_bytes(whole[:8192] + b"\xff" * (len(whole) - 8192))
    with pytest.raises(StoreError, match="backup"):
        SqliteStore(store_path).read("t")


@pytest.mark.parametrize(
    ("pragma", "fix"), [("max_page_count = 1", "disk space"), ("query_only = ON", "may write")]
)
def test_a_write_that_fails_undoes_its_transaction_even_if_caught(store_path, pragma, fix):
    store = SqliteStore(store_path)
    with pytest.raises(StoreError, match="undid this transaction"), store.transaction("t"):
        add(store)
        store._rows(f"PRAGMA {pragma}")
        with pytest.raises(StoreError, match=fix):
            add(store, payload={"text": "x" * 100_000})
            store.read("t")
    assert store.read("t") == []


def test_commits_are_synchronous_and_empty_ones_write_nothing(store_path, never_idle):
    store = SqliteStore(store_path)
    add(store)
    assert store._rows("SELECT * FROM pragma_journal_mode, pragma_synchronous") == [("wal", 2)]
    assert store._rows("PRAGMA fullfsync") == [(1,)]
    log = Path(f"{store_path}-wal").read_bytes()
    with store.transaction("t", store.claim("t")):
        store.last_seq("t")
        store.last_seq("new")
    assert Path(f"{store_path}-wal").read_bytes() == log


def test_readers_neither_wait_for_a_writer_nor_see_its_work(store_path):
    store = SqliteStore(store_path)
    add(store)
    with store.transaction("t"), ThreadPoolExecutor(1) as thread:
        add(store)
        assert thread.submit(store.last_seq, "t").result(30) == 1
        assert SqliteStore(store_path).audit("t").head.length == 1


def test_a_writer_that_never_finishes_gives_an_error(store_path, monkeypatch):
    monkeypatch.setattr(sqlite_connection, "PATIENCE_SECONDS", 0.02)
    first, second = SqliteStore(store_path), SqliteStore(store_path)
    with first.transaction("t"), ThreadPoolExecutor(1) as thread:
        with pytest.raises(StoreError, match="another writer"):
            add(second)
        with pytest.raises(StoreError, match="another writer"):
            thread.submit(add, first).result()
    assert add(second) == "percepts:t:1"


def test_a_forgotten_store_closes_quietly(store_path, recwarn):
    add(SqliteStore(store_path))
    gc.collect()
    assert not Path(f"{store_path}-wal").exists()
    assert not recwarn


def test_a_store_stays_put_when_the_directory_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = SqliteStore()
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    with store.transaction("t", store.claim("t")), ThreadPoolExecutor(1) as pool:
        assert pool.submit(store.last_seq, "t").result() == 0
    assert (tmp_path / "blackboard.db").exists()
    assert contents(tmp_path / "elsewhere") == {}


@pytest.mark.parametrize("commits", [1, 2, 3, 4, 40, 300])
def test_a_lengthened_log_is_recovered_whole(store_path, tmp_path, commits, never_idle):
    with SqliteStore(store_path) as store:
        for _ in range(commits):
            add(store)
        log = Path(f"{store_path}-wal").read_bytes()
        assert (len(log) in (2**18, 2**19) or len(log) >= 2**21) == (commits >= 3)
        # What a power cut leaves: the log, without its index.
        (tmp_path / "left.db-wal").write_bytes(log)
        (tmp_path / "left.db").write_bytes(store_path.read_bytes())
    with SqliteStore(tmp_path / "left.db") as left:
        assert (left.audit("t").problem, len(left.read("t"))) == (None, commits)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_file_of_each_format_opens(store_path, version):
    write_format(store_path, version)
    store = SqliteStore(store_path)
    assert [(r.id, r.payload, r.reason) for r in store.read("t")] == [
        ("percepts:t:1", {"é": 1}, "wrong"),
        ("constraints:t:1", {"enabled": True}, None),
    ]
    assert (store.get_run("t").plan, store.open_requests()[0].body) == ("p", {"a": 1})
    assert add(store) == "percepts:t:2"
    assert store.audit("t").problem is None


@pytest.mark.parametrize("change", ["another's invalidation", "a rollback", "a deletion"])
def test_the_record_last_written_is_not_remembered_past_a_change(store_path, change):
    with SqliteStore(store_path) as store:
        id = add(store)
        if change == "a rollback":
            with suppress(KeyError), store.transaction("t"):
                id = add(store)
                raise KeyError
        elif change == "a deletion":
            store.delete_trace("t")
        else:
            with closing(sqlite3.connect(store_path)) as other, other:
                other.execute("UPDATE records SET status = 'INVALIDATED'")
        with store.transaction("t"):
            record = store.get(id)
        assert record is None or record.status == "INVALIDATED"


def test_a_burst_of_readers_leaves_few_connections_open(store_path):
    with SqliteStore(store_path) as store:
        add(store)
        for connection in [store._pool.borrow() for _ in range(3 * MOST_IDLE)]:
            store._pool.give_back(connection)
        assert len(store._pool._idle) == MOST_IDLE
        assert (add(store), store.last_seq("t")) == ("percepts:t:2", 2)


def test_a_store_closed_after_a_rollback_lets_go_of_its_files(store_path):
    store = SqliteStore(store_path)
    with pytest.raises(ValueError), store.transaction("t"):
        add(store)
        raise ValueError
    store.close()
    assert not Path(f"{store_path}-wal").exists()


@pytest.mark.parametrize(
    ("version", "first_read", "value"),
    [
        (1, "SELECT retired_pos FROM store", 0),
        (2, "SELECT last_deleted_pos FROM store", 0),
        (3, "SELECT last_deleted_pos FROM store", 0),
    ],
)
def test_a_writer_of_an_older_format_fails_once_the_file_is_migrated(
    store_path, version, first_read, value
):
    write_format(store_path, version)
    with closing(sqlite3.connect(store_path)) as older:
        assert older.execute(first_read).fetchall() == [(value,)]
        SqliteStore(store_path).close()
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            older.execute(first_read)


def test_every_format_is_migrated_to_the_same_tables(tmp_path):
    def tables(version):
        path = tmp_path / f"{version}.db"
        if version:
            write_format(path, version)
        with SqliteStore(path) as store:
            rows = store._rows("SELECT name, sql FROM sqlite_schema ORDER BY name")
        return [(name, "".join((text or "").split())) for name, text in rows]

    assert all(tables(version) == tables(0) for version in range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("saved", [0, 2])
def test_a_head_that_lagged_in_format_3_is_caught_up(store_path, saved):
    write_format(store_path, 3)
    sql(
        store_path,
        f"UPDATE records SET filed = 0; UPDATE traces SET saved_length = {saved},"
        f" hash = zeroblob(32), percepts = {saved // 2}, constraints = 0",
    )
    with SqliteStore(store_path) as store:
        assert (store.audit("t").problem, store.last_seq("t")) == (None, 3)
        assert store.get("constraints:t:1") == store.latest("t", "k") == store.read("t")[-1]
        sql(store_path, "DELETE FROM records WHERE seq = 3")
        assert "missing" in store.audit("t").problem


def test_a_migration_hides_no_loss(store_path):
    write_format(store_path, 3)
    sql(store_path, "DELETE FROM records WHERE seq = 3")
    assert "missing" in SqliteStore(store_path).audit("t").problem


@pytest.mark.parametrize("name", ["turn", "0123.claim"])
def test_a_store_is_not_migrated_under_a_driver_of_format_3(store_path, name):
    write_format(store_path, 3)
    folder = Path(f"{store_path}-locks")
    folder.mkdir()
    with (folder / name).open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        before = contents(store_path.parent)
        with pytest.raises(StoreError, match=r"older release.*stop that process"):
            SqliteStore(store_path)
        assert contents(store_path.parent) == before
    assert SqliteStore(store_path).last_seq("t") == 3
    assert not folder.exists()


def test_a_store_restored_from_vacuum_into_returns_to_wal_mode(store_path, tmp_path):
    with SqliteStore(store_path) as store:
        add(store)
    sql(store_path, f"VACUUM INTO '{tmp_path / 'copy.db'}'")
    (tmp_path / "copy.db").replace(store_path)
    with SqliteStore(store_path) as store:
        assert store._rows("PRAGMA journal_mode") == [("wal",)]
        assert add(store) == "percepts:t:2"


def test_many_runs_share_a_few_statements(store_path):
    store, statements = SqliteStore(store_path), []
    claims = {f"r{n}": store.claim(f"r{n}") for n in range(700)}
    with store.shared_transaction(claims):
        store._open.connection._raw.set_trace_callback(statements.append)
        for n, (run_id, claim) in enumerate(claims.items()):
            with store.transaction(run_id, claim):
                for _ in range(1 + n % 2):
                    add(store, run_id)
                store.put_run(RunRow(run_id, "p", "running", n, n))
    # A trigger reports its statement again for each row.
    assert len(set(statements)) < 30
    assert store.last_seqs(list(claims)) == [1, 2] * 350
    assert [row.run_id for row in store.list_runs()] == list(reversed(claims))
    assert {store.audit(run_id).problem for run_id in claims} == {None}


def test_odd_names_are_measured_like_any_other(store_path):
    store, names = SqliteStore(store_path), ['"', "\\", "é\n", "😀", "?", "1"]
    for name in names:
        add(store, name)
    assert store.last_seqs([*names, "\ud800", "1\0"]) == [1] * 6 + [0, 0]


def test_the_log_stays_short_beside_readers_that_never_rest(store_path, never_idle):
    store, is_over = SqliteStore(store_path), threading.Event()

    def read():
        while not is_over.is_set():
            store.read("t", limit=1)

    with ThreadPoolExecutor(3) as threads:
        readers = [threads.submit(read) for _ in range(3)]
        try:
            for _ in range(40):
                add(store, "big", payload={"text": "x" * 1_000_000})
        finally:
            is_over.set()
        assert [reader.result() for reader in readers] == [None] * 3
    assert Path(f"{store_path}-wal").stat().st_size < 30_000_000

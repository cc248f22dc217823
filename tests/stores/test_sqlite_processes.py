"""Real processes on one file: racing, forking, and killed."""

import gc
import itertools
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agentic.errors import ClaimLost, StoreError
from agentic.stores import SqliteStore
from agentic.stores.contract.support import add
from agentic.stores.sqlite import connection
from tests.stores.support import OWN_LOCKS, heard
from tests.support import until


@pytest.mark.parametrize(
    ("kind_of_locks", "older"),
    [(OWN_LOCKS, None), ("keeper", "format_1.sql")],
    indirect=["kind_of_locks"],
)
def test_eight_processes_set_up_one_file_and_all_write(start, store_path, older):
    if older:
        with closing(sqlite3.connect(store_path)) as database:
            database.executescript((Path(__file__).parent / older).read_text(encoding="utf-8"))
    script = """
        say("ready")
        sys.stdin.read()
        store = open_store(None)
        for _ in range(40):
            with store.transaction("t"):
                add(store, str(os.getpid()), seen=store.last_seq("t"))
    """
    children = [start(script) for _ in range(8)]
    assert [heard(child) for child in children] == ["ready"] * 8
    for child in children:
        child.stdin.close()
    assert [child.wait() for child in children] == [0] * 8
    store = SqliteStore(store_path)
    first = 3 if older else 0
    seen = [record.payload["seen"] for record in store.read("t", first)]
    assert seen == list(range(first, first + 320))
    assert store.audit("t").problem is None


def test_a_busy_writer_starves_nobody(start, store_path):
    hog = start("""
        import time
        store = open_store(None)
        say(add(store, "hog"))
        while True:
            with store.transaction("t"):
                add(store, "hog")
                time.sleep(0.01)
    """)
    heard(hog)
    store = SqliteStore(store_path)
    for _ in range(20):
        add(store, kind="ours")
    records = store.read("t")
    ours = [record.seq for record in records if record.kind == "ours"]
    gaps = sorted(after - before for before, after in itertools.pairwise(ours))
    assert gaps[len(gaps) // 2] <= 3


def test_a_killed_writer_leaves_only_whole_transactions(start, store_path):
    child = start("""
        store = open_store(None)
        add(store)
        with store.transaction("t"):
            add(store, text="x" * 5_000_000)
            say("midway")
            sys.stdin.read()
    """)
    assert heard(child) == "midway"
    child.kill()
    child.wait()
    store = SqliteStore(store_path)
    assert add(store) == "percepts:t:2"
    assert store.audit("t").problem is None


def test_a_claim_ends_with_its_process_though_a_fork_lives_on(start, store_path):
    holder = start("""
        store = open_store(None)
        claims = [store.claim(run) for run in ("t", "abandoned")]
        if os.fork() == 0:
            claims[0].release()
            with store:
                taken = store.claim("t")
            say("forked", taken)
            sys.stdin.readline()
            say("alive")
            os._exit(0)
        threading.Event().wait()
    """)
    assert heard(holder) == "forked None"
    assert SqliteStore(store_path).claim("t") is None
    holder.kill()
    holder.wait()
    with SqliteStore(store_path) as store:
        until(lambda: store.claim("t"))
    print(file=holder.stdin, flush=True)
    assert heard(holder) == "alive"


def test_racing_claims_never_overlap(start, store_path):
    script = """
        wins = 0
        marker = os.environ["AGENTIC_STORE"] + ".driving"
        while wins < 40:
            with open_store(None) as store:
                if claim := store.claim("t"):
                    os.mkdir(marker)
                    with store.transaction("t", claim):
                        wins += 1
                    os.rmdir(marker)
    """
    assert [child.wait() for child in [start(script) for _ in range(3)]] == [0] * 3


def test_ten_thousand_claims_need_no_descriptors_and_outlast_a_copy(start, store_path, tmp_path):
    holder = start("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        store = open_store(None)
        claims = [store.claim(str(n)) for n in range(10_000)]
        read_every_file()
        claims[5].release()
        say(all(claims))
        sys.stdin.read()
    """)
    assert heard(holder) == "True"
    (tmp_path / "link.db").symlink_to(store_path)
    store = SqliteStore(tmp_path / "link.db")
    assert [n for n in range(0, 10_000, 5) if n % 500 <= 5 and store.claim(str(n))] == [5]
    holder.kill()
    until(lambda: store.claim("9999"))


def test_a_claim_keeps_its_store_open_and_a_forgotten_one_ends(store_path):
    claim, other = SqliteStore(store_path).claim("t"), SqliteStore(store_path)
    gc.collect()
    assert claim is not None and other.claim("t") is None
    del claim
    gc.collect()
    assert other.claim("t") is not None


def test_claims_come_and_go_as_a_set_of_names_does(store_path):
    stores, rng = [SqliteStore(store_path), SqliteStore(store_path)], random.Random(7)
    held, ended = {}, []
    for _ in range(400):
        name, store = str(rng.randrange(24)), rng.choice(stores)
        if name not in held:
            held[name] = store, store.claim(name)
            with store.transaction(name, held[name][1]):
                assert all(other.claim(name) is None for other in stores)
        else:
            ended.append(held.pop(name))
            ended[-1][1].release()
            # Its name may be another claim's by now.
            store, claim = rng.choice(ended)
            claim.release()
            with pytest.raises(ClaimLost), store.transaction(name, claim):
                add(store)


def test_a_disk_that_takes_no_more_loses_nothing(start, store_path):
    child = start("""
        import resource
        store = open_store(None)
        claim = store.claim("t")
        add(store)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))
        try:
            add(store)
        except StoreError as error:
            claim.release()
            say(error)
        sys.stdin.read()
    """)
    assert "free space" in heard(child)
    store = SqliteStore(store_path)
    with store.transaction("t", until(lambda: store.claim("t"))):
        assert add(store) == "percepts:t:2"


def test_nobody_writes_during_a_checkpoint(start, store_path, monkeypatch):
    child = start("""
        from agentic.stores.sqlite.connection import Connection

        def run_and_wait(connection, sql, *parameters, run=Connection.run):
            cursor = run(connection, sql, *parameters)
            if "wal_checkpoint" in sql:
                read_every_file()
                say("checkpoint")
                sys.stdin.read()
            return cursor

        store = open_store(None)
        sys.stdin.readline()
        Connection.run = run_and_wait
        add(store, text="x" * 3_000_000)
    """)
    store = SqliteStore(store_path)
    print(file=child.stdin, flush=True)
    assert heard(child) == "checkpoint"
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="another writer"):
        patch.setattr(connection, "PATIENCE_SECONDS", 0.02)
        add(store)
    child.stdin.close()
    assert add(store) == "percepts:t:2"


def test_a_forked_child_has_none_of_the_claims(start):
    parent = start("""
        from agentic.errors import ClaimLost
        store = open_store(None)
        claim = store.claim("t")
        if os.fork():
            os.wait()
        else:
            try:
                with store.transaction("t", claim):
                    add(store)
            except ClaimLost:
                say("lost")
            sys.exit()
        with store.transaction("t", claim):
            say(add(store))
    """)
    assert [heard(parent), heard(parent)] == ["lost", "percepts:t:1"]


def test_forks_share_a_store_with_busy_threads_and_outlive_its_parent(start, store_path):
    parent = start("""
        store = open_store(None)
        thread = threading.Thread(target=lambda: [add(store) for _ in range(100)])
        thread.start()
        closed, closing = os.pipe()
        children = []
        for _ in range(4):
            if (pid := os.fork()) == 0:
                os.close(closing)
                add(store)
                os.read(closed, 1)
                add(store)
                os._exit(0)
            children.append(pid)
        thread.join()
        store.close()
        os.close(closing)
        say([os.waitpid(pid, 0)[1] for pid in children])
    """)
    assert heard(parent) == "[0, 0, 0, 0]"
    head, problem, *_ = SqliteStore(store_path).audit("t")
    assert (head.length, problem) == (108, None)


def test_a_fork_inside_a_transaction_cannot_harm_it(start, store_path):
    parent = start("""
        store = open_store(None)
        try:
            with store.transaction("t"):
                add(store)
                if pid := os.fork():
                    os.waitpid(pid, 0)
        except StoreError:
            try:
                open_store(None)
            except StoreError as error:
                say(error)
    """)
    assert "forked during a transaction" in heard(parent)
    assert parent.wait() == 0
    head, problem, *_ = SqliteStore(store_path).audit("t")
    assert (head.length, problem) == (1, None)


def test_a_fork_after_a_rollback_loses_no_commit(start, store_path):
    parent = start("""
        store = open_store(None)
        try:
            with store.transaction("t"):
                add(store, kind="undone")
                raise ValueError
        except ValueError:
            pass
        (from_child, to_parent), (from_parent, to_child) = os.pipe(), os.pipe()
        if not (pid := os.fork()):
            add(store, kind="child")
            os.write(to_parent, b"x")
            os.read(from_parent, 1)
            add(store, kind="child again")
            os._exit(0)
        os.read(from_child, 1)
        add(store, kind="parent")
        store.close()
        os.write(to_child, b"x")
        os.waitpid(pid, 0)
    """)
    assert parent.wait() == 0
    kinds = [record.kind for record in SqliteStore(store_path).read("t")]
    assert kinds == ["child", "parent", "child again"]

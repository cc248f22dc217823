"""Real processes on one file: racing, forking, and killed."""

import errno
import gc
import itertools
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import pytest

from agentic.errors import ClaimLost
from agentic.stores import SqliteStore
from agentic.stores.contract.support import add

PRELUDE = """
import os, sys, threading
from agentic.errors import StoreError
from agentic.stores import open_store

def add(store, kind="k", **payload):
    return store.append("t", "percepts", "COMMIT", kind, payload, "tool")

def say(*words):
    print(*words, flush=True)
"""


@pytest.fixture
def start():
    children = []

    def start(script):
        command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(script)]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        children.append(child)
        return child

    yield start
    for child in children:
        with child:
            child.kill()


def heard(child):
    return child.stdout.readline().strip()


def claim_files(store_path):
    return list(store_path.parent.rglob("*.claim"))


@pytest.mark.parametrize("older", [None, "format_1.sql"])
def test_eight_processes_set_up_one_file_and_all_write(start, store_path, older):
    if older:
        with closing(sqlite3.connect(store_path)) as connection:
            connection.executescript((Path(__file__).parent / older).read_text(encoding="utf-8"))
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
        assert store.claim("t") is not None
    assert claim_files(store_path) == []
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
    assert claim_files(store_path) == []


def test_a_claim_holds_through_links_and_backups(store_path, tmp_path):
    store = SqliteStore(store_path)
    claim = store.claim("t")
    (tmp_path / "link.db").symlink_to(store_path)
    shutil.copytree(f"{store_path}-locks", tmp_path / "backup")
    shutil.copytree(f"{store_path}-locks", tmp_path / "linked", copy_function=os.link)
    assert SqliteStore(tmp_path / "link.db").claim("t") is None
    with store.transaction("t", claim):
        add(store)


def replace_with_a_copy(folder):
    shutil.copytree(folder, f"{folder}~")
    shutil.rmtree(folder)
    shutil.move(f"{folder}~", folder)


def delete_the_runs_file(folder):
    max(Path(folder).glob("*.claim"), key=lambda file: len(file.name)).unlink()


@pytest.mark.parametrize("tamper", [shutil.rmtree, replace_with_a_copy])
def test_a_spare_file_that_is_gone_grants_no_second_claim(store_path, tamper):
    stores = [SqliteStore(store_path), SqliteStore(store_path)]
    for store in stores:
        store.claim("t").release()
    tamper(f"{store_path}-locks")
    assert [store.claim("t") is not None for store in stores] == [True, False]


@pytest.mark.parametrize("tamper", [shutil.rmtree, replace_with_a_copy, delete_the_runs_file])
def test_a_claim_that_was_taken_over_cannot_write(store_path, tamper):
    first, second = SqliteStore(store_path), SqliteStore(store_path)
    old = first.claim("t")
    tamper(f"{store_path}-locks")
    new = second.claim("t")
    with pytest.raises(ClaimLost), first.transaction("t", old):
        add(first)
    old.release()
    with second.transaction("t", new):
        assert add(second) == "percepts:t:1"


def no_links(source, target):
    raise OSError(errno.EPERM, "Operation not permitted")


@pytest.mark.parametrize("link", [os.link, no_links])
def test_claims_come_and_go_as_a_set_of_names_does(store_path, monkeypatch, link):
    monkeypatch.setattr(os, "link", link)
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
            # Its file may be another claim's by now.
            store, claim = rng.choice(ended)
            claim.release()
            with pytest.raises(ClaimLost), store.transaction(name, claim):
                add(store)
    for store in stores:
        store.close()
    assert claim_files(store_path) == []


def test_a_forgotten_store_leaves_no_claim_file(store_path):
    SqliteStore(store_path).claim("t").release()
    gc.collect()
    assert claim_files(store_path) == []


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
    with store.transaction("t", store.claim("t")):
        assert add(store) == "percepts:t:2"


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

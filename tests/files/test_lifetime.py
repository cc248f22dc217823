import sqlite3
import sys
from contextlib import closing

import pytest

from agentic import File, Plan, Runs, task
from agentic.stores import MemoryStore, open_store
from tests.files.lifetime import FileLifetime
from tests.files.work import SHA, digest, make
from tests.support import run_script, script, single


class TestSqlite(FileLifetime):
    @pytest.fixture
    def store(self, store_path):
        with open_store(store_path) as opened:
            yield opened

    @pytest.fixture
    def other(self, tmp_path):
        with open_store(tmp_path / "other.db") as opened:
            yield opened

    @pytest.fixture
    def tamper(self, store_path):
        with closing(sqlite3.connect(store_path)) as connection:
            yield connection.executescript


class Counting(MemoryStore):
    reads = writes = 0

    def get_chunk(self, *arguments):
        self.reads += 1
        return super().get_chunk(*arguments)

    def put_chunk(self, *arguments):
        self.writes += 1
        super().put_chunk(*arguments)


def test_handing_a_file_on_neither_reads_nor_writes_it():
    def rename(file: File) -> list[File]:
        hints = task(make).function.hints
        # As code does that hands a result to the next task by itself.
        again = hints.load_output(task(digest).function.hints.dump_parameter("file", file))
        return [file, again]

    plan, store = Plan("on"), Counting()
    plan.add("t", rename, file=plan.add("make", make).output)
    outputs = plan.run(store=store).outputs
    assert (outputs["t"], store.reads, store.writes) == ([outputs["make"]] * 2, 0, 3)


def test_a_kill_in_the_middle_of_a_file_leaves_no_record_of_it(tmp_path):
    source = """
        import os
        from agentic.stores import SqliteStore
        from tests.files.work import make
        from tests.support import single

        put = SqliteStore.put_chunk
        SqliteStore.put_chunk = lambda *given: os.kill(os.getpid(), 9) if given[2] else put(*given)
        single(make).run(run_id="r")
    """
    command = script(tmp_path, f"        import sys; sys.path[:] = {sys.path!r}{source}")
    assert run_script(command).returncode == -9
    runs = Runs()
    assert (runs.get("r").outputs, runs.store.file_size(SHA)) == ({}, None)
    assert digest(runs.file(single(make).run(run_id="r").outputs["t"])) == SHA

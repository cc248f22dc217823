"""The files of a `SqliteStore`. Each chunk is a commit, so that other writers get their turn."""

from collections.abc import Sequence

from agentic.stores.chain import Entry, Head
from agentic.stores.files import chunk_count, named_in, unfinished
from agentic.stores.sqlite.records import SqliteRecords

_NAMED_ALONE = """
    SELECT digest FROM file_names AS own WHERE trace = ?1
    AND NOT EXISTS (SELECT 1 FROM file_names WHERE digest = own.digest AND trace <> ?1)"""


class SqliteFiles(SqliteRecords):
    def _insert(self, entries: Sequence[Entry], head: Head) -> None:
        super()._insert(entries, head)
        for digest in named_in(entries):
            self._name_file(entries[0].trace_id, digest)

    def _remove(self, trace_id: str) -> None:
        super()._remove(trace_id)
        run = self._open.connection.run
        for table in ("file_chunks", "files"):
            run(f"DELETE FROM {table} WHERE digest IN ({_NAMED_ALONE})", (trace_id,))
        run("DELETE FROM file_names WHERE trace = ?", (trace_id,))

    def _name_file(self, trace_id: str, digest: str) -> None:
        run = self._open.connection.run
        run("INSERT OR IGNORE INTO files VALUES (?, NULL)", (digest,))
        run("REPLACE INTO file_names VALUES (?, ?, ?)", (trace_id, digest, self.clock.now_ms()))

    def keep_file(self, trace_id: str, digest: str) -> bool:
        with self.transaction(trace_id):
            self._name_file(trace_id, digest)
            return self.file_size(digest) is not None

    def put_chunk(self, digest: str, n: int, data: bytes) -> None:
        sql = "INSERT OR IGNORE INTO file_chunks SELECT digest, ?, ? FROM files WHERE digest = ?"
        with self.transaction(digest):
            self._open.connection.run(sql, (n, data, digest))
            self._open.count_bytes(len(data))

    def finish_file(self, digest: str, size: int) -> None:
        sql = """UPDATE files SET size = ?2 WHERE digest = ?1
            AND (SELECT count(*) FROM file_chunks WHERE digest = ?1) = ?3"""
        with self.transaction(digest):
            if not self._open.connection.run(sql, (digest, size, chunk_count(size))).rowcount:
                raise unfinished(digest)

    def files_of(self, trace_id: str) -> list[str]:
        sql = "SELECT digest FROM file_names JOIN files USING (digest) WHERE trace = ?"
        return sorted(row[0] for row in self._rows(f"{sql} AND size IS NOT NULL", (trace_id,)))

    def empty_file_keepers(self, before_ms: int) -> list[str]:
        sql = """SELECT trace FROM file_names WHERE trace NOT IN (SELECT name FROM traces)
            GROUP BY trace HAVING max(named_ms) < ? ORDER BY trace"""
        return [trace_id for (trace_id,) in self._rows(sql, (before_ms,))]

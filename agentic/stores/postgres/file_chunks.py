"""The files of a `PostgresStore`. Each statement may be sent twice, to the same effect."""

from collections.abc import Sequence

from agentic.stores.chain import Entry, Head
from agentic.stores.files import chunk_count, named_in, unfinished
from agentic.stores.postgres.format import key_of, keys_of
from agentic.stores.postgres.records import PostgresRecords

_NAME = "SELECT name_files(%s, %s, %s::text[], %s)"
# All the files are locked first, and in the order that `name_files` locks them.
_RELEASE = """
    SELECT FROM files WHERE digest = ANY (ARRAY(
        SELECT digest FROM file_names WHERE trace = ANY (ARRAY(SELECT unnest(%s::uuid[])))
    )) ORDER BY digest FOR UPDATE;
    SELECT release_files(key) FROM unnest(%s::uuid[]) key
    WHERE (SELECT true FROM file_names WHERE trace = key LIMIT 1)"""


class PostgresFiles(PostgresRecords):
    def _insert(self, entries: Sequence[Entry], head: Head) -> None:
        super()._insert(entries, head)
        if digests := named_in(entries):
            trace_id = entries[0].trace_id
            self._open.write(_NAME, key_of(trace_id), trace_id, digests, self.clock.now_ms())

    def _remove_many(self, trace_ids: Sequence[str]) -> None:
        super()._remove_many(trace_ids)
        self._open.write(_RELEASE, *[keys_of(trace_ids)] * 2)

    def _change(self, sql: str, *values: object) -> None:
        if self.in_transaction:
            self._open.write(sql, *values)
        else:
            self._pool.run([(sql, values)])

    def keep_file(self, trace_id: str, digest: str) -> bool:
        self._change(_NAME, key_of(trace_id), trace_id, [digest], self.clock.now_ms())
        return self.file_size(digest) is not None

    def put_chunk(self, digest: str, n: int, data: bytes) -> None:
        self._change(
            "INSERT INTO file_chunks SELECT digest, %s, %s FROM files WHERE digest = %s"
            " FOR KEY SHARE ON CONFLICT DO NOTHING",
            *(n, data, digest),
        )

    def finish_file(self, digest: str, size: int) -> None:
        self._change(
            "UPDATE files SET size = %s WHERE digest = %s"
            " AND (SELECT count(*) FROM file_chunks WHERE digest = %s) = %s",
            *(size, digest, digest, chunk_count(size)),
        )
        if self.file_size(digest) is None:
            raise unfinished(digest)

    def files_of(self, trace_id: str) -> list[str]:
        sql = "SELECT digest FROM file_names JOIN files USING (digest) WHERE trace = %s"
        return sorted(row[0] for row in self._rows(f"{sql} AND size IS NOT NULL", key_of(trace_id)))

    def empty_file_keepers(self, before_ms: int) -> list[str]:
        sql = """SELECT name FROM file_names
            WHERE NOT EXISTS (SELECT FROM traces WHERE key = trace AND length > 0)
            GROUP BY name HAVING max(named_ms) < %s"""
        return sorted(trace_id for (trace_id,) in self._rows(sql, before_ms))

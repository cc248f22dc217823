"""Backups, in which no run repeats unasked an effect that it had after the backup was made."""

from __future__ import annotations

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from agentic.blackboard import Kernel
from agentic.clock import Clock, as_iso
from agentic.errors import InputError, StoreError
from agentic.journal.names import RUN_RESTORED
from agentic.operations.schedules.restoring import note_backup
from agentic.posix import sync_to_disk
from agentic.stores import SqliteStore, StoreProtocol
from agentic.stores.fleet import repeated_if_lost
from agentic.stores.sqlite import resolve
from agentic.stores.sqlite.snapshot import write_snapshot
from agentic.stores.url import is_meant_for_postgres
from agentic.tasks.status import FINAL_RUNS

# SQLite takes a file with such an ending for the log of the database beside it.
_LOGS = ("-wal", "-shm", "-journal")
_PAGE = 500


def back_up(source: StoreProtocol | Path, destination: str | os.PathLike[str]) -> int:
    """Copy a store, or a SQLite store's file, into a new file. Gives how many runs it marked."""
    target = _new_file(destination)
    at = as_iso((Clock() if isinstance(source, Path) else source.clock).now_ms())
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".agentic-backup-", dir=target.parent) as folder:
            draft = Path(folder, "unfinished.db")
            draft.touch(0o600)
            _write(source, draft)
            with SqliteStore(draft) as copy, copy.transaction("backup"):
                marked = _mark_all(copy, at)
            _publish(draft, target)
        sync_to_disk(target.parent)
    except OSError as error:
        raise StoreError(
            f"cannot write the backup {target}: {error.strerror}; "
            "choose a new name, on a local disk that has room and that you can write to"
        ) from error
    return marked


def mark_restored(store: StoreProtocol) -> int:
    """For a store that was restored by other means. Gives how many runs it marked."""
    return _mark_all(store, as_iso(store.clock.now_ms()))


def _new_file(destination: str | os.PathLike[str]) -> Path:
    given = os.fsdecode(destination) if isinstance(destination, str | os.PathLike) else ""
    if not given or "://" in given or (target := resolve(given)) is None:
        raise InputError("a backup is a new SQLite file; give its path, such as backup.db")
    if target.name.endswith(_LOGS):
        raise InputError(f"SQLite would take {target} for a log; choose another name")
    for path in (Path(given).expanduser(), target, *(Path(f"{target}{end}") for end in _LOGS)):
        if os.path.lexists(path):
            raise InputError(f"{path} exists, and a backup replaces nothing; choose another name")
    return target


def _write(source: StoreProtocol | Path, draft: Path) -> None:
    location = str(source) if isinstance(source, Path) else getattr(source, "path", "")
    if is_meant_for_postgres(location):
        from agentic.stores.postgres import PostgresStore, snapshot

        with SqliteStore(draft) as copy:
            snapshot.write_snapshot(cast(PostgresStore, source), copy)
    elif isinstance(source, Path | SqliteStore) and (file := resolve(location)):
        if isinstance(source, SqliteStore):
            # It refuses if it is closed, or if its file is no longer the one at that path.
            source.constraints_revision()
        write_snapshot(file, draft)
    else:
        raise InputError("only a SQLite file or a PostgreSQL store can be backed up")


def _mark_all(store: StoreProtocol, at: str) -> int:
    note_backup(store, at)
    marked, last = 0, None
    while rows := store.list_runs(None, None, _PAGE, last):
        marked += sum(_mark(store, row.run_id, at) for row in rows if row.status not in FINAL_RUNS)
        last = rows[-1]
    return marked


@repeated_if_lost
def _mark(store: StoreProtocol, run_id: str, at: str) -> bool:
    with store.transaction(run_id):
        if (run := store.get_run(run_id)) is None or run.status in FINAL_RUNS:
            return False
        Kernel(store=store).append("tool", "percepts", "COMMIT", RUN_RESTORED, {"at": at}, run_id)
    return True


def _publish(draft: Path, target: Path) -> None:
    log = Path(f"{draft}-wal")
    if log.exists() and log.stat().st_size:
        raise StoreError("SQLite could not finish the backup's file; check the disk's free space")
    sync_to_disk(draft)
    # Unlike a rename, a link fails if someone has taken the name meanwhile.
    os.link(draft, target)
    draft.unlink()

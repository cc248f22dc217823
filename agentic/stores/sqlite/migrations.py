"""The tables of the SQLite file, as the steps that have made them."""

# Part of format 3, in which a trace's saved head could lag behind its records.
_SAVING_THE_HEAD = """BEGIN
        UPDATE traces SET (saved_length, hash, percepts, beliefs, constraints, plans, evidence,
            predictions, actions) = (
            SELECT max(seq), records.hash,
                percepts + sum(slot = 'percepts'), beliefs + sum(slot = 'beliefs'),
                constraints + sum(slot = 'constraints'), plans + sum(slot = 'plans'),
                evidence + sum(slot = 'evidence'), predictions + sum(slot = 'predictions'),
                actions + sum(slot = 'actions')
            FROM records WHERE trace = id AND seq > saved_length
        ) WHERE id = old.trace AND saved_length < old.seq; END"""

# Step N takes a file from format N to N + 1. A released step is never edited: add the next.
STEPS = (
    """
    CREATE TABLE store (
        -- The highest records.pos ever deleted. Positions are feed cursors, so none is reused.
        retired_pos INTEGER NOT NULL,
        constraints_revision TEXT NOT NULL
    ) STRICT;
    INSERT INTO store VALUES (0, '');

    CREATE TABLE traces (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,
        length INTEGER NOT NULL, hash BLOB NOT NULL,
        percepts INTEGER NOT NULL, beliefs INTEGER NOT NULL, constraints INTEGER NOT NULL,
        plans INTEGER NOT NULL, evidence INTEGER NOT NULL, predictions INTEGER NOT NULL,
        actions INTEGER NOT NULL
    ) STRICT;

    CREATE TABLE records (
        pos INTEGER PRIMARY KEY, trace INTEGER NOT NULL, seq INTEGER NOT NULL,
        slot TEXT NOT NULL, n INTEGER NOT NULL, mode TEXT NOT NULL, kind TEXT NOT NULL,
        scope TEXT NOT NULL, writer_id TEXT NOT NULL, ts_ms INTEGER NOT NULL, ttl_ms INTEGER,
        confidence REAL, status TEXT NOT NULL, reason TEXT, hash BLOB NOT NULL,
        input_refs TEXT NOT NULL, evidence_refs TEXT NOT NULL, payload TEXT NOT NULL
    ) STRICT;
    CREATE INDEX records_by_seq ON records (trace, seq);
    CREATE INDEX records_by_id ON records (trace, slot, n);
    CREATE INDEX records_by_kind ON records (trace, kind, slot) WHERE mode = 'COMMIT';
    CREATE INDEX records_for_gates ON records (trace, slot, kind)
        WHERE mode = 'COMMIT' AND slot IN ('beliefs', 'constraints', 'predictions');
    CREATE INDEX records_persistent ON records (slot, mode, kind) WHERE scope = 'persistent';

    CREATE TABLE invalidations (
        trace INTEGER NOT NULL, seq INTEGER NOT NULL, target_seq INTEGER NOT NULL,
        ts_ms INTEGER NOT NULL, reason TEXT NOT NULL, hash BLOB NOT NULL,
        PRIMARY KEY (trace, seq)
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE runs (
        run_id TEXT PRIMARY KEY, plan TEXT NOT NULL, status TEXT NOT NULL,
        created_ms INTEGER NOT NULL, updated_ms INTEGER NOT NULL, wake_ms INTEGER, held_under TEXT
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX runs_by_age ON runs (created_ms);
    CREATE INDEX runs_by_status ON runs (status, plan, created_ms);
    CREATE INDEX runs_by_plan ON runs (plan, created_ms);
    CREATE INDEX runs_waking ON runs (plan, wake_ms) WHERE wake_ms IS NOT NULL;
    CREATE INDEX runs_held ON runs (plan, held_under) WHERE held_under IS NOT NULL;

    CREATE TABLE summaries (
        run_id TEXT NOT NULL, part TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run_id, part)
    ) STRICT;

    CREATE TABLE requests (
        pos INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, run_id TEXT NOT NULL,
        is_open INTEGER NOT NULL, created_ms INTEGER NOT NULL,
        kind TEXT NOT NULL, expires_ms INTEGER, body TEXT NOT NULL
    ) STRICT;
    CREATE INDEX requests_by_run ON requests (run_id, is_open);
    CREATE INDEX requests_open ON requests (pos, expires_ms, kind, created_ms, is_open)
        WHERE is_open;

    CREATE TABLE cursors (name TEXT PRIMARY KEY, cursor TEXT NOT NULL) STRICT, WITHOUT ROWID
    """,
    """
    -- The new name stops a writer of format 1 that still has the file open. It would file nothing.
    ALTER TABLE store RENAME COLUMN retired_pos TO last_deleted_pos;
    ALTER TABLE records ADD COLUMN filed INTEGER NOT NULL DEFAULT 1;
    DROP INDEX records_by_id;
    DROP INDEX records_by_kind;
    CREATE INDEX records_by_id ON records (trace, slot, n) WHERE filed;
    CREATE INDEX records_by_kind ON records (trace, kind, slot) WHERE filed AND mode = 'COMMIT'
    """,
    f"""
    -- The new name stops a process of format 2, which would take the saved head for the last.
    ALTER TABLE traces RENAME COLUMN length TO saved_length;
    CREATE TRIGGER head_before_delete BEFORE DELETE ON records {_SAVING_THE_HEAD};
    CREATE TRIGGER head_before_edit BEFORE UPDATE OF trace, seq, slot, hash ON records
        {_SAVING_THE_HEAD};
    -- With `slot IN (...)`, SQLite builds a table of the three names for each insert.
    DROP INDEX records_for_gates;
    CREATE INDEX records_for_gates ON records (trace, slot, kind) WHERE mode = 'COMMIT'
        AND (slot = 'beliefs' OR slot = 'constraints' OR slot = 'predictions');
    DROP INDEX runs_by_plan
    """,
    """
    DROP TRIGGER head_before_delete;
    DROP TRIGGER head_before_edit;
    UPDATE traces SET (saved_length, hash, percepts, beliefs, constraints, plans, evidence,
        predictions, actions) = (
        SELECT max(seq), records.hash,
            percepts + sum(slot = 'percepts'), beliefs + sum(slot = 'beliefs'),
            constraints + sum(slot = 'constraints'), plans + sum(slot = 'plans'),
            evidence + sum(slot = 'evidence'), predictions + sum(slot = 'predictions'),
            actions + sum(slot = 'actions')
        FROM records WHERE trace = id AND seq > saved_length
    ) WHERE EXISTS (SELECT 1 FROM records WHERE trace = id AND seq > saved_length);
    ALTER TABLE traces RENAME COLUMN saved_length TO last_seq;
    DROP INDEX records_by_id;
    DROP INDEX records_by_kind;
    ALTER TABLE records DROP COLUMN filed;
    CREATE INDEX records_by_id ON records (trace, slot, n);
    CREATE INDEX records_by_kind ON records (trace, kind, slot) WHERE mode = 'COMMIT';
    -- The new name fails every transaction of a process of format 3, whose locks are others.
    ALTER TABLE store RENAME COLUMN last_deleted_pos TO last_removed_pos;
    ALTER TABLE store ADD COLUMN inode TEXT NOT NULL DEFAULT '';
    ALTER TABLE store ADD COLUMN checkpoints INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE store ADD COLUMN home BLOB NOT NULL DEFAULT x''
    """,
    """
    -- The new column stops an older process, which knows no routing, from writing a request.
    ALTER TABLE requests ADD COLUMN plan TEXT NOT NULL DEFAULT '';
    UPDATE requests SET plan = coalesce(json_extract(body, '$.plan'), '') WHERE json_valid(body);
    CREATE TABLE listings (
        id TEXT NOT NULL, key TEXT NOT NULL, plan TEXT NOT NULL, ms INTEGER NOT NULL,
        tie INTEGER NOT NULL, pos INTEGER NOT NULL, expires_ms INTEGER, PRIMARY KEY (id, key)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX listings_by_key ON listings (key, ms, tie, pos, expires_ms);
    CREATE INDEX listings_by_plan ON listings (key, plan, ms, tie, pos, expires_ms);
    CREATE TRIGGER listings_follow AFTER DELETE ON requests
        BEGIN DELETE FROM listings WHERE id = old.id; END;
    INSERT INTO listings SELECT id, column1, plan, 0, 0, pos, expires_ms
        FROM requests, (VALUES ('open'), ('anyone')) WHERE is_open;
    INSERT INTO listings SELECT id, column1, plan, coalesce(CAST(round(86400000 * (
            julianday(json_extract(body, '$.resolution.at')) - 2440587.5
        )) AS INTEGER), created_ms), 0, pos, expires_ms
        FROM requests, (VALUES ('closed'), ('someone')) WHERE NOT is_open AND json_valid(body)
    """,
    """
    -- `size` is null until every chunk is there.
    CREATE TABLE files (digest TEXT PRIMARY KEY, size INTEGER) STRICT, WITHOUT ROWID;
    CREATE TABLE file_chunks (
        digest TEXT NOT NULL, n INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (digest, n)
    ) STRICT;
    CREATE TABLE file_names (
        trace TEXT NOT NULL, digest TEXT NOT NULL, named_ms INTEGER NOT NULL,
        PRIMARY KEY (trace, digest)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX file_names_by_digest ON file_names (digest)
    """,
    """
    -- The new columns stop an older process, which knows no order or deadline, from writing a run.
    ALTER TABLE runs ADD COLUMN priority INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE runs ADD COLUMN order_key TEXT;
    ALTER TABLE runs ADD COLUMN labels TEXT;
    DROP INDEX runs_waking;
    CREATE INDEX runs_waking ON runs (plan, priority, wake_ms) WHERE wake_ms IS NOT NULL;
    CREATE TABLE labels (
        name TEXT NOT NULL, value TEXT NOT NULL, created_ms INTEGER NOT NULL, run_id TEXT NOT NULL,
        PRIMARY KEY (name, value, created_ms, run_id)
    ) STRICT, WITHOUT ROWID;
    CREATE TRIGGER labels_added AFTER INSERT ON runs WHEN new.labels IS NOT NULL BEGIN
        INSERT INTO labels SELECT key, value, new.created_ms, new.run_id
        FROM json_each(new.labels); END;
    CREATE TRIGGER labels_follow AFTER DELETE ON runs WHEN old.labels IS NOT NULL BEGIN
        DELETE FROM labels WHERE (name, value, created_ms, run_id) IN (
            SELECT key, value, old.created_ms, old.run_id FROM json_each(old.labels)
        ); END;
    CREATE TABLE lines (
        pos INTEGER PRIMARY KEY, name TEXT NOT NULL, run_id TEXT NOT NULL,
        has_turn INTEGER NOT NULL, UNIQUE (run_id, name)
    ) STRICT;
    CREATE INDEX lines_in_order ON lines (name, has_turn DESC, pos);
    CREATE TABLE workers (id TEXT PRIMARY KEY, seen_ms INTEGER NOT NULL, body TEXT NOT NULL) STRICT
    """,
    """
    -- No table changes. A record may link to itself, which an older release could not read.
    """,
)

-- A store of format 8, whose tables are those of format 7. Never edit this: every later release must open it.
PRAGMA journal_mode = WAL;
PRAGMA application_id = 1095192148;
PRAGMA user_version = 8;
BEGIN TRANSACTION;
CREATE TABLE cursors (name TEXT PRIMARY KEY, cursor TEXT NOT NULL) STRICT, WITHOUT ROWID
    ;
INSERT INTO "cursors" VALUES('c','1');
CREATE TABLE file_chunks (
        digest TEXT NOT NULL, n INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (digest, n)
    ) STRICT;
INSERT INTO "file_chunks" VALUES('277089d91c0bdf4f2e6862ba7e4a07605119431f5d13f726dd352b06f1b206a9',0,X'6279746573');
CREATE TABLE file_names (
        trace TEXT NOT NULL, digest TEXT NOT NULL, named_ms INTEGER NOT NULL,
        PRIMARY KEY (trace, digest)
    ) STRICT, WITHOUT ROWID;
INSERT INTO "file_names" VALUES('t','277089d91c0bdf4f2e6862ba7e4a07605119431f5d13f726dd352b06f1b206a9',1000000);
CREATE TABLE files (digest TEXT PRIMARY KEY, size INTEGER) STRICT, WITHOUT ROWID;
INSERT INTO "files" VALUES('277089d91c0bdf4f2e6862ba7e4a07605119431f5d13f726dd352b06f1b206a9',5);
CREATE TABLE invalidations (
        trace INTEGER NOT NULL, seq INTEGER NOT NULL, target_seq INTEGER NOT NULL,
        ts_ms INTEGER NOT NULL, reason TEXT NOT NULL, hash BLOB NOT NULL,
        PRIMARY KEY (trace, seq)
    ) STRICT, WITHOUT ROWID;
INSERT INTO "invalidations" VALUES(1,2,1,1000000,'wrong',X'263A72E1DDF55E72C61E75ACE3F371CA6A234A52C98E0C3541E8578030FF7A6E');
CREATE TABLE labels (
        name TEXT NOT NULL, value TEXT NOT NULL, created_ms INTEGER NOT NULL, run_id TEXT NOT NULL,
        PRIMARY KEY (name, value, created_ms, run_id)
    ) STRICT, WITHOUT ROWID;
CREATE TABLE lines (
        pos INTEGER PRIMARY KEY, name TEXT NOT NULL, run_id TEXT NOT NULL,
        has_turn INTEGER NOT NULL, UNIQUE (run_id, name)
    ) STRICT;
CREATE TABLE listings (
        id TEXT NOT NULL, key TEXT NOT NULL, plan TEXT NOT NULL, ms INTEGER NOT NULL,
        tie INTEGER NOT NULL, pos INTEGER NOT NULL, expires_ms INTEGER, PRIMARY KEY (id, key)
    ) STRICT, WITHOUT ROWID;
INSERT INTO "listings" VALUES('q','anyone','',0,0,1,NULL);
INSERT INTO "listings" VALUES('q','open','',0,0,1,NULL);
CREATE TABLE records (
        pos INTEGER PRIMARY KEY, trace INTEGER NOT NULL, seq INTEGER NOT NULL,
        slot TEXT NOT NULL, n INTEGER NOT NULL, mode TEXT NOT NULL, kind TEXT NOT NULL,
        scope TEXT NOT NULL, writer_id TEXT NOT NULL, ts_ms INTEGER NOT NULL, ttl_ms INTEGER,
        confidence REAL, status TEXT NOT NULL, reason TEXT, hash BLOB NOT NULL,
        input_refs TEXT NOT NULL, evidence_refs TEXT NOT NULL, payload TEXT NOT NULL
    ) STRICT;
INSERT INTO "records" VALUES(1,1,1,'percepts',1,'COMMIT','k','episode','tool',1000000,NULL,0.25,'INVALIDATED','wrong',X'2AA18CF78794321559D974791998439EAA2878A262186D28312DC778423ECD8F','[]','[]','{"é":1}');
INSERT INTO "records" VALUES(2,1,3,'constraints',1,'COMMIT','k','persistent','symbolic_validator',1000000,NULL,NULL,'ACTIVE',NULL,X'10AFFCF4D4B57E6B1BE6555886D095ABD0B8D9A69A0DADA73066F7527E399334','[]','[]','{"enabled":true}');
CREATE TABLE requests (
        pos INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, run_id TEXT NOT NULL,
        is_open INTEGER NOT NULL, created_ms INTEGER NOT NULL,
        kind TEXT NOT NULL, expires_ms INTEGER, body TEXT NOT NULL
    , plan TEXT NOT NULL DEFAULT '') STRICT;
INSERT INTO "requests" VALUES(1,'q','t',1,1,'',NULL,'{"a":1}','');
CREATE TABLE runs (
        run_id TEXT PRIMARY KEY, plan TEXT NOT NULL, status TEXT NOT NULL,
        created_ms INTEGER NOT NULL, updated_ms INTEGER NOT NULL, wake_ms INTEGER, held_under TEXT
    , priority INTEGER NOT NULL DEFAULT 1, order_key TEXT, labels TEXT) STRICT, WITHOUT ROWID;
INSERT INTO "runs" VALUES('t','p','waiting',1,2,NULL,NULL,1,NULL,NULL);
CREATE TABLE store (
        -- The highest records.pos ever deleted. Positions are feed cursors, so none is reused.
        last_removed_pos INTEGER NOT NULL,
        constraints_revision TEXT NOT NULL
    , inode TEXT NOT NULL DEFAULT '', checkpoints INTEGER NOT NULL DEFAULT 0, home BLOB NOT NULL DEFAULT x'') STRICT;
INSERT INTO "store" VALUES(0,'79e4a7f04aaf6203','',0,X'');
CREATE TABLE summaries (
        run_id TEXT NOT NULL, part TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run_id, part)
    ) STRICT;
CREATE TABLE traces (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,
        last_seq INTEGER NOT NULL, hash BLOB NOT NULL,
        percepts INTEGER NOT NULL, beliefs INTEGER NOT NULL, constraints INTEGER NOT NULL,
        plans INTEGER NOT NULL, evidence INTEGER NOT NULL, predictions INTEGER NOT NULL,
        actions INTEGER NOT NULL
    ) STRICT;
INSERT INTO "traces" VALUES(1,'t',3,X'10AFFCF4D4B57E6B1BE6555886D095ABD0B8D9A69A0DADA73066F7527E399334',1,0,1,0,0,0,0);
CREATE TABLE workers (id TEXT PRIMARY KEY, seen_ms INTEGER NOT NULL, body TEXT NOT NULL) STRICT
    ;
CREATE INDEX records_by_seq ON records (trace, seq);
CREATE INDEX records_persistent ON records (slot, mode, kind) WHERE scope = 'persistent';
CREATE INDEX runs_by_age ON runs (created_ms);
CREATE INDEX runs_by_status ON runs (status, plan, created_ms);
CREATE INDEX runs_held ON runs (plan, held_under) WHERE held_under IS NOT NULL;
CREATE INDEX requests_by_run ON requests (run_id, is_open);
CREATE INDEX requests_open ON requests (pos, expires_ms, kind, created_ms, is_open)
        WHERE is_open;
CREATE INDEX records_for_gates ON records (trace, slot, kind) WHERE mode = 'COMMIT'
        AND (slot = 'beliefs' OR slot = 'constraints' OR slot = 'predictions');
CREATE INDEX records_by_id ON records (trace, slot, n);
CREATE INDEX records_by_kind ON records (trace, kind, slot) WHERE mode = 'COMMIT';
CREATE INDEX listings_by_key ON listings (key, ms, tie, pos, expires_ms);
CREATE INDEX listings_by_plan ON listings (key, plan, ms, tie, pos, expires_ms);
CREATE TRIGGER listings_follow AFTER DELETE ON requests
        BEGIN DELETE FROM listings WHERE id = old.id; END;
CREATE INDEX file_names_by_digest ON file_names (digest)
    ;
CREATE INDEX runs_waking ON runs (plan, priority, wake_ms) WHERE wake_ms IS NOT NULL;
CREATE TRIGGER labels_added AFTER INSERT ON runs WHEN new.labels IS NOT NULL BEGIN
        INSERT INTO labels SELECT key, value, new.created_ms, new.run_id
        FROM json_each(new.labels); END;
CREATE TRIGGER labels_follow AFTER DELETE ON runs WHEN old.labels IS NOT NULL BEGIN
        DELETE FROM labels WHERE (name, value, created_ms, run_id) IN (
            SELECT key, value, old.created_ms, old.run_id FROM json_each(old.labels)
        ); END;
CREATE INDEX lines_in_order ON lines (name, has_turn DESC, pos);
COMMIT;

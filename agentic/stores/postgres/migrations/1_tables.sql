CREATE TABLE store (format int NOT NULL, constraints_revision text NOT NULL);
INSERT INTO store VALUES (0, '');

CREATE TABLE traces (
    key uuid PRIMARY KEY, name text NOT NULL,
    length bigint NOT NULL, hash bytea NOT NULL, counts bigint[] NOT NULL
) WITH (fillfactor = 80);

CREATE TABLE records (
    pos bigint GENERATED ALWAYS AS IDENTITY, trace uuid NOT NULL, seq bigint NOT NULL,
    n bigint NOT NULL, ts_ms bigint NOT NULL, ttl_ms bigint, confidence float8,
    slot text NOT NULL, mode text NOT NULL, kind text COLLATE "C" NOT NULL, scope text NOT NULL,
    writer_id text NOT NULL, status text NOT NULL, reason text, hash bytea NOT NULL,
    input_refs text NOT NULL, evidence_refs text NOT NULL, payload text NOT NULL,
    PRIMARY KEY (trace, seq)
);
CREATE INDEX records_by_id ON records (trace, slot, n);
-- Kinds are indexed by hash, since a long one would not fit in an index.
CREATE INDEX records_by_kind ON records (trace, hashtextextended(kind, 0), slot, seq)
    WHERE mode = 'COMMIT';
CREATE INDEX records_for_gates ON records (trace, slot, md5(kind), pos)
    WHERE mode = 'COMMIT' AND slot IN ('beliefs', 'constraints', 'predictions');
CREATE INDEX records_persistent ON records (slot, mode, md5(kind), pos) WHERE scope = 'persistent';

CREATE TABLE invalidations (
    trace uuid, seq bigint, target_seq bigint NOT NULL, ts_ms bigint NOT NULL,
    reason text NOT NULL, hash bytea NOT NULL, PRIMARY KEY (trace, seq)
);

-- Records that were written together. `place` is the last one's in the feed. Readers give it,
-- once they see the batch, so a late commit gets a late place and writers share no lock.
CREATE TABLE batches (
    id bigint GENERATED ALWAYS AS IDENTITY, trace uuid, first_seq bigint,
    last_seq bigint NOT NULL, place bigint, PRIMARY KEY (trace, first_seq)
);
CREATE INDEX batches_unplaced ON batches (id) WHERE place IS NULL;
CREATE INDEX batches_placed ON batches (place) WHERE place IS NOT NULL;
CREATE TABLE feed (last_place bigint NOT NULL);
INSERT INTO feed VALUES (0);

-- Each connection's last transaction, for when the reply to a commit is lost.
CREATE TABLE receipts (connection bigint PRIMARY KEY, token bigint NOT NULL, at timestamptz)
    WITH (fillfactor = 50);

CREATE TABLE runs (
    run_id text COLLATE "C" PRIMARY KEY, plan text COLLATE "C" NOT NULL, status text NOT NULL,
    created_ms bigint NOT NULL, updated_ms bigint NOT NULL, wake_ms bigint,
    held_under text COLLATE "C"
);
CREATE INDEX runs_by_age ON runs (created_ms, run_id);
CREATE INDEX runs_by_status ON runs (status, created_ms);
CREATE INDEX runs_by_plan ON runs (plan, created_ms);
CREATE INDEX runs_waking ON runs (plan, wake_ms, run_id) WHERE wake_ms IS NOT NULL;
CREATE INDEX runs_held ON runs (plan, held_under) WHERE held_under IS NOT NULL;

CREATE TABLE summaries (
    trace uuid, part_key uuid, part text NOT NULL, body text NOT NULL,
    PRIMARY KEY (trace, part_key)
);

CREATE TABLE requests (
    pos bigint GENERATED ALWAYS AS IDENTITY, id text PRIMARY KEY, run_id text NOT NULL,
    is_open bool NOT NULL, created_ms bigint NOT NULL, body text NOT NULL,
    kind text COLLATE "C" NOT NULL, expires_ms bigint
);
CREATE INDEX requests_by_run ON requests (run_id, is_open, pos);
CREATE INDEX requests_open ON requests (pos) WHERE is_open;

CREATE TABLE cursors (name text PRIMARY KEY, cursor text NOT NULL);

CREATE TABLE claims (trace uuid PRIMARY KEY, owner bigint NOT NULL, token bigint NOT NULL);
CREATE INDEX claims_by_owner ON claims (owner, token);
-- A store that may hold claims. While connected, it holds the advisory lock of its id.
CREATE UNLOGGED TABLE owners (
    id bigint PRIMARY KEY, expires timestamptz NOT NULL, server_start timestamptz NOT NULL,
    missed_at timestamptz, is_awaited bool NOT NULL
);

CREATE FUNCTION key_of(name text) RETURNS uuid LANGUAGE sql STABLE AS $$
    SELECT left(encode(sha256(convert_to(name, 'UTF8')), 'hex'), 32)::uuid $$;

CREATE FUNCTION enter(
    _key uuid, _name text, _claimed uuid, _owner bigint, _token bigint,
    OUT _length bigint, OUT _hash bytea, OUT _counts text, OUT _revision text, OUT _holds bool
) LANGUAGE plpgsql AS $$ BEGIN
    LOOP
        SELECT length, hash, counts INTO _length, _hash, _counts FROM traces
        WHERE key = _key FOR UPDATE;
        EXIT WHEN FOUND;
        INSERT INTO traces VALUES (_key, _name, 0, '', '{}') ON CONFLICT DO NOTHING;
    END LOOP;
    -- The lock keeps the claim from being taken until this transaction ends.
    PERFORM FROM claims WHERE trace = _claimed AND owner = _owner AND token = _token FOR SHARE;
    _holds := FOUND OR _claimed IS NULL;
    SELECT constraints_revision INTO _revision FROM store;
END $$;

CREATE FUNCTION add_records(_key uuid, _first bigint, _last bigint, _records jsonb)
RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO records (
        trace, seq, slot, n, mode, kind, scope, writer_id, ts_ms, ttl_ms, confidence,
        input_refs, evidence_refs, payload, status, reason, hash
    ) SELECT
        _key, (r->>0)::bigint, r->>1, (r->>2)::bigint, r->>3, r->>4, r->>5, r->>6,
        (r->>7)::bigint, (r->>8)::bigint, (r->>9)::float8, r->>10, r->>11, r->>12, r->>13, r->>14,
        decode(r->>15, 'hex')
    FROM jsonb_array_elements(_records) r;
    INSERT INTO batches (trace, first_seq, last_seq) VALUES (_key, _first, _last);
END $$;

CREATE FUNCTION move_head(_key uuid, _length bigint, _hash text, _counts bigint[])
RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    UPDATE traces SET length = _length, hash = decode(_hash, 'hex'), counts = _counts
    WHERE key = _key;
END $$;

CREATE FUNCTION sign(_connection bigint, _token bigint) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO receipts VALUES (_connection, _token, now())
    ON CONFLICT (connection) DO UPDATE SET token = _token, at = now();
END $$;

CREATE FUNCTION put_run(text, text, text, bigint, bigint, bigint, text)
RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO runs VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (run_id) DO UPDATE
    SET plan = $2, status = $3, created_ms = $4, updated_ms = $5, wake_ms = $6, held_under = $7;
END $$;

-- A whole turn, made without the lock. False, and nothing stored, unless what it assumed holds.
CREATE FUNCTION commit_turn(
    _key uuid, _name text, _claimed uuid, _owner bigint, _token bigint,
    _old_hash text, _revision text, _first bigint, _records jsonb,
    _length bigint, _hash text, _counts bigint[], _connection bigint, _receipt bigint,
    _plan text, _status text, _created bigint, _updated bigint, _wake bigint, _held_under text
) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE t record := enter(_key, _name, _claimed, _owner, _token); BEGIN
    IF NOT t._holds OR t._revision <> _revision OR t._length <> _first - 1
        OR (t._length > 0 AND t._hash <> decode(_old_hash, 'hex'))
    THEN
        DELETE FROM traces WHERE key = _key AND length = 0;
        RETURN false;
    END IF;
    PERFORM add_records(_key, _first, _length, _records), move_head(_key, _length, _hash, _counts),
        sign(_connection, _receipt);
    IF _status IS NOT NULL THEN
        PERFORM put_run(_name, _plan, _status, _created, _updated, _wake, _held_under);
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION place_batches(_most bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE _last bigint; BEGIN
    PERFORM FROM batches WHERE place IS NULL LIMIT 1;
    IF NOT FOUND THEN RETURN; END IF;
    SELECT last_place INTO _last FROM feed FOR UPDATE;
    WITH placed AS (
        UPDATE batches b SET place = _last + next.upto FROM (
            SELECT trace, first_seq, sum(last_seq - first_seq + 1) OVER (ORDER BY id) AS upto
            FROM (SELECT * FROM batches WHERE place IS NULL ORDER BY id LIMIT _most) oldest
        ) next WHERE b.trace = next.trace AND b.first_seq = next.first_seq RETURNING b.place
    ) UPDATE feed SET last_place = coalesce((SELECT max(place) FROM placed), _last);
END $$;

CREATE FUNCTION renew(_owner bigint, _lease interval) RETURNS void LANGUAGE sql AS $$
    INSERT INTO owners
    VALUES (_owner, clock_timestamp() + _lease, pg_postmaster_start_time(), NULL, false)
    ON CONFLICT (id) DO UPDATE SET expires = excluded.expires,
        server_start = excluded.server_start, missed_at = NULL, is_awaited = false $$;

-- Ends the claims of an owner that is gone. True if it is too soon to tell.
CREATE FUNCTION judge(_owner bigint, _lease interval, _grace interval)
RETURNS bool LANGUAGE plpgsql AS $$
DECLARE o owners; _start timestamptz := pg_postmaster_start_time(); BEGIN
    -- A crash empties `owners`. After one, or a restart, each has a lease in which to come back.
    INSERT INTO owners VALUES (_owner, clock_timestamp() + _lease, _start, NULL, true)
    ON CONFLICT (id) DO UPDATE SET expires = _start + _lease, server_start = _start,
        is_awaited = true WHERE owners.server_start <> _start;
    SELECT * INTO o FROM owners WHERE id = _owner;
    IF o.expires > clock_timestamp() THEN
        IF o.is_awaited OR NOT pg_try_advisory_xact_lock(_owner) THEN RETURN false; END IF;
        -- Killed, or about to reconnect?
        UPDATE owners SET missed_at = clock_timestamp() WHERE id = _owner AND missed_at IS NULL;
        IF o.missed_at IS NULL OR o.missed_at + _grace > clock_timestamp() THEN RETURN true; END IF;
    END IF;
    DELETE FROM claims
    WHERE trace IN (SELECT trace FROM claims WHERE owner = _owner FOR UPDATE SKIP LOCKED);
    RETURN false;
END $$;

-- `_is_taken` is null if it is too soon to tell. `_revision` is null unless the trace is empty.
CREATE FUNCTION take(
    _key uuid, _owner bigint, _token bigint, _lease interval, _grace interval,
    OUT _is_taken bool, OUT _revision text
) LANGUAGE plpgsql AS $$ DECLARE c claims; BEGIN
    SELECT * INTO c FROM claims WHERE trace = _key;
    -- This store has checked that it does not hold the run: the row is from a lost reply.
    IF c.owner = _owner THEN
        DELETE FROM claims WHERE trace = _key AND owner = _owner AND token <= _token;
    ELSIF FOUND THEN
        IF judge(c.owner, _lease, _grace) THEN RETURN; END IF;
    END IF;
    INSERT INTO claims VALUES (_key, _owner, _token) ON CONFLICT DO NOTHING;
    _is_taken := FOUND;
    SELECT constraints_revision INTO _revision FROM store
    WHERE NOT EXISTS (SELECT FROM traces WHERE key = _key);
END $$;

CREATE FUNCTION release(_key uuid, _owner bigint, _token bigint)
RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    -- If a crash undoes this, the owner's next renewal does it again.
    SET LOCAL synchronous_commit = off;
    DELETE FROM claims WHERE trace = _key AND owner = _owner AND token = _token;
END $$;

-- Without sorts, a backlog that the statistics have not seen yet is still read by its index.
CREATE FUNCTION take_due(
    _plans text[], _holds text, _now bigint, _most int, _except text[], _owner bigint, _token bigint
) RETURNS SETOF runs LANGUAGE plpgsql
SET enable_sort = off SET plan_cache_mode = force_generic_plan AS $$ DECLARE r runs; BEGIN
    DELETE FROM claims WHERE owner = _owner AND token = _token;
    FOR r IN
        WITH free AS NOT MATERIALIZED (
            SELECT * FROM runs WHERE run_id <> ALL (_except)
            AND status NOT IN ('completed', 'failed', 'rejected', 'cancelled')
            AND (SELECT owner FROM claims WHERE trace = key_of(run_id)) IS NULL
        )
        SELECT due.* FROM unnest(_plans) p, LATERAL (
            (SELECT * FROM free WHERE plan = p AND wake_ms <= _now
                ORDER BY wake_ms, run_id LIMIT _most + 32)
            UNION (SELECT * FROM free WHERE plan = p AND held_under < _holds
                ORDER BY held_under LIMIT _most + 32)
            UNION (SELECT * FROM free WHERE plan = p AND held_under > _holds
                ORDER BY held_under LIMIT _most + 32)
        ) due ORDER BY CASE WHEN wake_ms <= _now THEN wake_ms ELSE updated_ms END, run_id
    LOOP
        SELECT * INTO r FROM runs WHERE run_id = r.run_id FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN (r.wake_ms <= _now OR r.held_under <> _holds) IS NOT TRUE;
        INSERT INTO claims VALUES (key_of(r.run_id), _owner, _token) ON CONFLICT DO NOTHING;
        CONTINUE WHEN NOT FOUND;
        RETURN NEXT r;
        _most := _most - 1;
        EXIT WHEN _most = 0;
    END LOOP;
END $$;

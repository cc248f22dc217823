ALTER TABLE store REPLICA IDENTITY FULL;
ALTER TABLE feed REPLICA IDENTITY FULL;
DROP TABLE calls;
DROP FUNCTION commit_turn, enter, add_records, move_head, put_run, take, release, take_due;

-- Locks traces in the order given. Each is [key, name, its claim's key, that claim's token].
CREATE FUNCTION enter(_traces jsonb, _owner bigint)
RETURNS TABLE (_length bigint, _hash bytea, _counts text, _revision text, _holds bool)
LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO traces SELECT (t->>0)::uuid, t->>1, 0, '', '{}' FROM jsonb_array_elements(_traces) t
    ON CONFLICT (key) DO UPDATE SET length = 0 WHERE false;
    -- The lock keeps a claim from being taken until this transaction ends.
    RETURN QUERY SELECT length, hash, counts::text, (SELECT constraints_revision FROM store),
        t->>2 IS NULL OR (
            SELECT owner = _owner AND token = (t->>3)::bigint FROM claims
            WHERE trace = (t->>2)::uuid FOR SHARE
        ) IS TRUE
    FROM jsonb_array_elements(_traces) t,
        LATERAL (SELECT * FROM traces WHERE key = (t->>0)::uuid LIMIT 1) head;
END $$;

-- Each batch is [key, first seq, last seq, records].
CREATE FUNCTION add_records(_batches jsonb)
RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO records (
        trace, seq, slot, n, mode, kind, scope, writer_id, ts_ms, ttl_ms, confidence,
        input_refs, evidence_refs, payload, status, reason, hash
    ) SELECT
        (b->>0)::uuid, (r->>0)::bigint, r->>1, (r->>2)::bigint, r->>3, r->>4, r->>5, r->>6,
        (r->>7)::bigint, (r->>8)::bigint, (r->>9)::float8, r->>10, r->>11, r->>12, r->>13, r->>14,
        decode(r->>15, 'hex')
    FROM jsonb_array_elements(_batches) b, jsonb_array_elements(b->3) r;
    INSERT INTO batches (trace, first_seq, last_seq)
    SELECT (b->>0)::uuid, (b->>1)::bigint, (b->>2)::bigint FROM jsonb_array_elements(_batches) b;
END $$;

-- Each head is [key, length, hash, counts], of a trace that was entered.
CREATE FUNCTION move_heads(_heads jsonb)
RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO traces
    SELECT (h->>0)::uuid, '', (h->>1)::bigint, decode(h->>2, 'hex'), (h->>3)::bigint[]
    FROM jsonb_array_elements(_heads) h ON CONFLICT (key) DO UPDATE
    SET length = excluded.length, hash = excluded.hash, counts = excluded.counts;
END $$;

CREATE FUNCTION put_runs(_runs jsonb)
RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO runs
    SELECT r->>0, r->>1, r->>2, (r->>3)::bigint, (r->>4)::bigint, (r->>5)::bigint, r->>6
    FROM jsonb_array_elements(_runs) r ON CONFLICT (run_id) DO UPDATE
    SET plan = excluded.plan, status = excluded.status, created_ms = excluded.created_ms,
        updated_ms = excluded.updated_ms, wake_ms = excluded.wake_ms,
        held_under = excluded.held_under;
END $$;

-- Whole turns, made without the locks. Each trace also gives the hash that was taken for its head.
-- Gives no row if it stored them. If any guess was wrong, it stores nothing and gives `enter`'s.
CREATE FUNCTION commit_turns(
    _traces jsonb, _owner bigint, _guessed_revision text, _batches jsonb, _heads jsonb, _runs jsonb,
    _connection bigint, _receipt bigint
) RETURNS TABLE (_length bigint, _hash bytea, _counts text, _revision text, _holds bool)
LANGUAGE plpgsql AS $$ BEGIN
    PERFORM FROM enter(_traces, _owner) WITH ORDINALITY e
    WHERE NOT e._holds OR e._revision <> _guessed_revision
        OR e._hash <> decode(_traces->(e.ordinality::int - 1)->>4, 'hex');
    IF FOUND THEN
        RETURN QUERY SELECT * FROM enter(_traces, _owner);
        DELETE FROM traces WHERE length = 0
        AND key = ANY (ARRAY(SELECT (t->>0)::uuid FROM jsonb_array_elements(_traces) t));
        RETURN;
    END IF;
    PERFORM add_records(_batches), move_heads(_heads), sign(_connection, _receipt);
    IF _runs <> '[]' THEN PERFORM put_runs(_runs); END IF;
END $$;

-- A row for each key, in order. `_is_taken` is null if it is too soon to tell.
CREATE FUNCTION take(_keys uuid[], _owner bigint, _token bigint, _lease interval, _grace interval)
RETURNS TABLE (_is_taken bool, _length bigint, _hash bytea, _counts text, _revision text)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE _other bigint; _in_doubt bigint[] := '{}'; BEGIN
    FOR _other IN SELECT DISTINCT (SELECT owner FROM claims WHERE trace = k) FROM unnest(_keys) k
    ORDER BY 1 LOOP
        IF _other = _owner THEN
            -- This store has checked that it does not hold these: the rows are from lost replies.
            DELETE FROM claims WHERE trace = ANY (_keys) AND owner = _owner AND token <= _token;
        ELSIF _other IS NOT NULL THEN
            IF judge(_other, _lease, _grace) THEN _in_doubt := _in_doubt || _other; END IF;
        END IF;
    END LOOP;
    INSERT INTO claims SELECT k, _owner, _token FROM unnest(_keys) k ORDER BY k
    ON CONFLICT DO NOTHING;
    RETURN QUERY SELECT (
        SELECT CASE WHEN owner <> ALL (_in_doubt) THEN owner = _owner AND token = _token END
        FROM claims WHERE trace = k
    ), length, hash, counts::text, (SELECT constraints_revision FROM store)
    FROM unnest(_keys) k
    LEFT JOIN LATERAL (SELECT * FROM traces WHERE key = k LIMIT 1) head ON true;
END $$;

-- Each claim is [key, token]. They are locked in the order given.
CREATE FUNCTION release(_claims jsonb, _owner bigint)
RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$ BEGIN
    DELETE FROM claims WHERE trace = ANY (ARRAY(
        SELECT (
            SELECT trace FROM claims WHERE trace = (c->>0)::uuid
            AND (owner = _owner AND token = (c->>1)::bigint) IS TRUE FOR UPDATE
        ) FROM jsonb_array_elements(_claims) c
    ));
END $$;

-- Without sorts, a backlog that the statistics have not seen yet is still read by its index.
CREATE FUNCTION take_due(
    _plans text[], _holds text, _now bigint, _most int, _except text[], _owner bigint, _token bigint
) RETURNS TABLE (_run runs, _length bigint, _hash bytea, _counts text, _revision text)
LANGUAGE plpgsql SET enable_sort = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE r runs; BEGIN
    DELETE FROM claims WHERE owner = _owner AND token = _token;
    FOR r IN
        WITH free AS NOT MATERIALIZED (
            SELECT * FROM runs WHERE run_id NOT IN (SELECT unnest(_except))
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
        -- Here, since the caller's snapshot may be older than the run.
        SELECT length, hash, counts INTO _length, _hash, _counts FROM traces
        WHERE key = key_of(r.run_id);
        SELECT constraints_revision INTO _revision FROM store;
        _run := r;
        RETURN NEXT;
        _most := _most - 1;
        EXIT WHEN _most = 0;
    END LOOP;
END $$;

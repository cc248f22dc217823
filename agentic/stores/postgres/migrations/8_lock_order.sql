-- No table changes. An insert waits for any uncommitted insert or delete of its key. So these
-- insert claims in one statement, in the order of their keys, and before they delete any.

DROP FUNCTION take;
-- A row for each key, in order. `_is_taken` is null if it is too soon to tell, or if the key has
-- only now come free. A call with the same token takes that, and keeps the rest.
CREATE FUNCTION take(
    _keys uuid[], _owner bigint, _token bigint, _in_flight bigint[], _lease interval, _grace interval
) RETURNS TABLE (_is_taken bool, _length bigint, _hash bytea, _counts text, _revision text)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE _other bigint; _in_doubt bigint[] := '{}'; BEGIN
    INSERT INTO claims SELECT k, _owner, _token FROM unnest(_keys) k ORDER BY k
    ON CONFLICT DO NOTHING;
    FOR _other IN SELECT DISTINCT (
        SELECT owner FROM claims WHERE trace = k AND (owner <> _owner OR token < _token)
    ) FROM unnest(_keys) k ORDER BY 1 LOOP
        IF _other = _owner THEN
            -- This store has checked that it does not hold these: a release is late, or was lost.
            -- Those of a call in flight may be about to be held.
            DELETE FROM claims WHERE trace = ANY (ARRAY(
                SELECT (
                    SELECT trace FROM claims WHERE trace = k
                    AND (owner = _owner AND token < _token AND token <> ALL (_in_flight)) IS TRUE
                    FOR UPDATE SKIP LOCKED
                ) FROM unnest(_keys) k
            ));
        ELSIF _other IS NOT NULL THEN
            IF judge(_other, _lease, _grace) THEN _in_doubt := _in_doubt || _other; END IF;
        END IF;
    END LOOP;
    RETURN QUERY SELECT (
        SELECT CASE WHEN owner <> ALL (_in_doubt) AND (owner <> _owner OR token >= _token)
            THEN owner = _owner AND token = _token END
        FROM claims WHERE trace = k
    ), length, hash, counts::text, (SELECT constraints_revision FROM store)
    FROM unnest(_keys) k
    LEFT JOIN LATERAL (SELECT * FROM traces WHERE key = k LIMIT 1) head ON true;
END $$;

-- A claim with this token is from a call whose reply was lost, so its run counts as free. It
-- deletes none, since that call may still be running: the next renewal drops what is left over.
-- Without sorts, a backlog that the statistics have not seen yet is still read by its index.
CREATE OR REPLACE FUNCTION take_due(
    _plans text[], _holds text, _now bigint, _most int, _except text[], _favoured int,
    _owner bigint, _token bigint
) RETURNS TABLE (_run runs, _length bigint, _hash bytea, _counts text, _revision text)
LANGUAGE plpgsql SET enable_sort = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE _id text; _picked runs[]; _has_taken bool := false; BEGIN
    LOOP
        _picked := '{}';
        FOR _id IN
            WITH free AS NOT MATERIALIZED (
                SELECT run_id, plan, priority, wake_ms, held_under,
                    CASE WHEN wake_ms <= _now THEN wake_ms ELSE updated_ms END AS since
                FROM runs WHERE run_id NOT IN (SELECT unnest(_except))
                AND status NOT IN ('completed', 'failed', 'rejected', 'cancelled')
                AND (
                    SELECT owner = _owner AND token = _token FROM claims
                    WHERE trace = key_of(run_id)
                ) IS NOT FALSE
            )
            SELECT run_id FROM unnest(_plans) p, LATERAL (
                SELECT waking.* FROM generate_series(0, 2) rank, LATERAL (
                    SELECT * FROM free WHERE plan = p AND priority = rank AND wake_ms <= _now
                    ORDER BY wake_ms, run_id LIMIT _most + 32
                ) waking
                UNION (SELECT * FROM free WHERE plan = p AND held_under < _holds
                    ORDER BY held_under LIMIT _most + 32)
                UNION (SELECT * FROM free WHERE plan = p AND held_under > _holds
                    ORDER BY held_under LIMIT _most + 32)
            ) due ORDER BY (
                priority = _favoured
                AND row_number() OVER (PARTITION BY priority ORDER BY since, run_id) = 1
            ) IS NOT TRUE, priority, since, run_id
        LOOP
            SELECT * INTO _run FROM runs WHERE run_id = _id FOR UPDATE SKIP LOCKED;
            CONTINUE WHEN (_run.wake_ms <= _now OR _run.held_under <> _holds) IS NOT TRUE;
            _picked := array_append(_picked, _run);
            EXIT WHEN cardinality(_picked) = _most;
        END LOOP;
        EXIT WHEN cardinality(_picked) = 0;
        INSERT INTO claims SELECT key_of(run_id), _owner, _token FROM unnest(_picked) ORDER BY 1
        ON CONFLICT DO NOTHING;
        FOREACH _run IN ARRAY _picked LOOP
            -- Here, since the caller's snapshot may be older than the run.
            SELECT length, hash, counts, (SELECT constraints_revision FROM store)
            INTO _length, _hash, _counts, _revision FROM claims LEFT JOIN traces ON key = trace
            WHERE trace = key_of(_run.run_id) AND (owner = _owner AND token = _token) IS TRUE;
            CONTINUE WHEN NOT FOUND;
            _has_taken := true;
            RETURN NEXT;
        END LOOP;
        -- If rivals got them all, no row would say that nothing else is due.
        EXIT WHEN _has_taken;
    END LOOP;
END $$;

ALTER TABLE runs ADD COLUMN priority int NOT NULL DEFAULT 1, ADD COLUMN order_key text,
    ADD COLUMN labels text;
DROP INDEX runs_waking;
CREATE INDEX runs_waking ON runs (plan, priority, wake_ms, run_id) WHERE wake_ms IS NOT NULL;

CREATE TABLE labels (
    name text COLLATE "C", value text COLLATE "C", created_ms bigint, run_id text COLLATE "C",
    PRIMARY KEY (name, value, created_ms, run_id)
);
CREATE FUNCTION index_labels() RETURNS trigger LANGUAGE plpgsql SET search_path = agentic AS $$
DECLARE _label record; BEGIN
    FOR _label IN SELECT * FROM json_each_text(OLD.labels::json) LOOP
        DELETE FROM labels WHERE name = _label.key AND value = _label.value
        AND created_ms = OLD.created_ms AND run_id = OLD.run_id;
    END LOOP;
    INSERT INTO labels
    SELECT key, value, NEW.created_ms, NEW.run_id FROM json_each_text(NEW.labels::json);
    RETURN NULL;
END $$;
CREATE TRIGGER labels_added AFTER INSERT ON runs FOR EACH ROW
    WHEN (NEW.labels IS NOT NULL) EXECUTE FUNCTION index_labels();
CREATE TRIGGER labels_changed AFTER UPDATE ON runs FOR EACH ROW
    WHEN (OLD.labels IS DISTINCT FROM NEW.labels OR OLD.created_ms <> NEW.created_ms)
    EXECUTE FUNCTION index_labels();
CREATE TRIGGER labels_follow AFTER DELETE ON runs FOR EACH ROW
    WHEN (OLD.labels IS NOT NULL) EXECUTE FUNCTION index_labels();

CREATE TABLE lines (
    pos bigint GENERATED ALWAYS AS IDENTITY, name text COLLATE "C", run_id text COLLATE "C",
    has_turn bool NOT NULL, PRIMARY KEY (run_id, name)
);
CREATE INDEX lines_in_order ON lines (name, has_turn DESC, pos);
CREATE TABLE workers (id text COLLATE "C" PRIMARY KEY, seen_ms bigint NOT NULL, body text NOT NULL);

-- An older process, which knows no order or deadline, gives no priority, and so writes no run.
CREATE OR REPLACE FUNCTION put_runs(_runs jsonb)
RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO runs
    SELECT r->>0, r->>1, r->>2, (r->>3)::bigint, (r->>4)::bigint, (r->>5)::bigint, r->>6,
        (r->>7)::int, r->>8, r->>9
    FROM jsonb_array_elements(_runs) r ON CONFLICT (run_id) DO UPDATE
    SET plan = excluded.plan, status = excluded.status, created_ms = excluded.created_ms,
        updated_ms = excluded.updated_ms, wake_ms = excluded.wake_ms,
        held_under = excluded.held_under, priority = excluded.priority,
        order_key = excluded.order_key, labels = excluded.labels;
END $$;

-- For an application's own transaction, which may stay open for long: it locks only what it adds.
-- Gives null if it added the run. Else the payload of the first record of the run that has the id,
-- or '' if this transaction cannot see that.
CREATE FUNCTION submit(_run jsonb) RETURNS text LANGUAGE plpgsql SET search_path = agentic AS $$
DECLARE _key uuid := key_of(_run->>'id'); BEGIN
    INSERT INTO traces VALUES (_key, _run->>'id', 0, '', '{}') ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN coalesce((SELECT payload FROM records WHERE trace = _key AND seq = 1), '');
    END IF;
    PERFORM add_records(_run->'batches'), move_heads(_run->'heads'), put_runs(_run->'runs');
    INSERT INTO lines (name, run_id, has_turn)
    SELECT name, _run->>'id', false FROM jsonb_array_elements_text(_run->'lines') name;
    RETURN NULL;
EXCEPTION WHEN serialization_failure THEN
    RETURN '';
END $$;

DROP FUNCTION take_due;
-- Without sorts, a backlog that the statistics have not seen yet is still read by its index.
CREATE FUNCTION take_due(
    _plans text[], _holds text, _now bigint, _most int, _except text[], _favoured int,
    _owner bigint, _token bigint
) RETURNS TABLE (_run runs, _length bigint, _hash bytea, _counts text, _revision text)
LANGUAGE plpgsql SET enable_sort = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE r runs; _id text; BEGIN
    DELETE FROM claims WHERE owner = _owner AND token = _token;
    FOR _id IN
        WITH free AS NOT MATERIALIZED (
            SELECT run_id, plan, priority, wake_ms, held_under,
                CASE WHEN wake_ms <= _now THEN wake_ms ELSE updated_ms END AS since
            FROM runs WHERE run_id NOT IN (SELECT unnest(_except))
            AND status NOT IN ('completed', 'failed', 'rejected', 'cancelled')
            AND (SELECT owner FROM claims WHERE trace = key_of(run_id)) IS NULL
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
        SELECT * INTO r FROM runs WHERE run_id = _id FOR UPDATE SKIP LOCKED;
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

-- `size` is null until every chunk is there.
CREATE TABLE files (digest text COLLATE "C" PRIMARY KEY, size bigint);
CREATE TABLE file_chunks (digest text COLLATE "C", n int, data bytea NOT NULL,
    PRIMARY KEY (digest, n));
ALTER TABLE file_chunks ALTER data SET STORAGE EXTERNAL;
CREATE TABLE file_names (
    trace uuid, digest text COLLATE "C", name text NOT NULL, named_ms bigint NOT NULL,
    PRIMARY KEY (trace, digest)
);
CREATE INDEX file_names_by_digest ON file_names (digest);

-- Both of these lock a file's row first, so that none is deleted just as a trace names it.
CREATE FUNCTION name_files(_trace uuid, _name text, _digests text[], _now bigint)
RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO files SELECT d FROM unnest(_digests) d ORDER BY d COLLATE "C"
    ON CONFLICT (digest) DO UPDATE SET size = files.size WHERE false;
    INSERT INTO file_names SELECT _trace, d, _name, _now FROM unnest(_digests) d
    ON CONFLICT (trace, digest) DO UPDATE SET named_ms = _now;
END $$;

CREATE FUNCTION release_files(_trace uuid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE _digests text[] := ARRAY(SELECT digest FROM file_names WHERE trace = _trace); BEGIN
    PERFORM FROM files WHERE digest = ANY (_digests) ORDER BY digest FOR UPDATE;
    DELETE FROM file_names WHERE trace = _trace AND digest = ANY (_digests);
    WITH gone AS (
        DELETE FROM files WHERE digest = ANY (_digests)
        AND NOT EXISTS (SELECT FROM file_names WHERE file_names.digest = files.digest)
        RETURNING digest
    ) DELETE FROM file_chunks WHERE digest IN (SELECT digest FROM gone);
END $$;

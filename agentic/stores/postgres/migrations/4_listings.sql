-- With no default, the column stops an older process, which knows no routing, from writing here.
ALTER TABLE requests ADD COLUMN plan text COLLATE "C";
UPDATE requests r SET plan = coalesce((SELECT plan FROM runs WHERE run_id = r.run_id), '');
ALTER TABLE requests ALTER COLUMN plan SET NOT NULL;
CREATE TABLE listings (
    id text REFERENCES requests ON DELETE CASCADE, key text COLLATE "C",
    plan text COLLATE "C" NOT NULL, ms bigint NOT NULL, tie bigint NOT NULL, pos bigint NOT NULL,
    expires_ms bigint, PRIMARY KEY (id, key)
);
CREATE INDEX listings_by_key ON listings (key, ms, tie, pos);
CREATE INDEX listings_by_plan ON listings (key, plan, ms, tie, pos);
INSERT INTO listings SELECT id, key, plan, 0, 0, pos, expires_ms
FROM requests, unnest(ARRAY['open', 'anyone']) key WHERE is_open;
-- PostgreSQL reads no JSON that has an escaped NUL.
INSERT INTO listings SELECT id, key, plan, coalesce(1000 * extract(epoch FROM (
    replace(body, E'\\u0000', E'\\u0001')::json #>> '{resolution,at}'
)::timestamptz), created_ms), 0, pos, expires_ms
FROM requests, unnest(ARRAY['closed', 'someone']) key WHERE NOT is_open;

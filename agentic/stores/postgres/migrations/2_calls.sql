-- A `once` function that has begun, and is not known to have ended.
CREATE TABLE calls (
    trace uuid, name uuid, owner bigint NOT NULL, number bigint NOT NULL,
    is_given_up bool NOT NULL, PRIMARY KEY (trace, name)
);
CREATE INDEX calls_by_owner ON calls (owner, number);

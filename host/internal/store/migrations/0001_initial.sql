-- Both SQLite and PostgreSQL run this. Times are milliseconds since 1970.

CREATE TABLE ledger (
    seq         BIGINT PRIMARY KEY,
    correlation TEXT NOT NULL,
    run         TEXT,
    record      TEXT NOT NULL
);
CREATE INDEX ledger_by_correlation ON ledger (correlation);
CREATE INDEX ledger_by_run ON ledger (run) WHERE run IS NOT NULL;

CREATE TABLE tokens (
    digest  TEXT PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    revoked BIGINT,
    token   TEXT NOT NULL
);

-- Both columns come from the signed claims. In this order, inserts go to one
-- end of the index and deletes come from the other.
CREATE TABLE spent (
    expires BIGINT NOT NULL,
    id      TEXT NOT NULL,
    PRIMARY KEY (expires, id)
) /* only its key */;

CREATE TABLE writes (
    id          TEXT PRIMARY KEY,
    call        TEXT NOT NULL,
    attempt     TEXT NOT NULL,
    correlation TEXT NOT NULL,
    state       TEXT NOT NULL,
    deadline    BIGINT NOT NULL,
    expires     BIGINT NOT NULL,
    result      BYTEA
);
CREATE INDEX writes_by_call ON writes (call);
CREATE INDEX writes_by_expiry ON writes (expires);

CREATE TABLE approvals (
    id      TEXT PRIMARY KEY,
    -- The call that the request is for; NULL once it is used or replaced.
    binding TEXT UNIQUE,
    asker   TEXT NOT NULL,
    state   TEXT NOT NULL,
    expires BIGINT NOT NULL,
    request TEXT NOT NULL
);
CREATE INDEX approvals_by_asker ON approvals (asker, state);
CREATE INDEX approvals_by_expiry ON approvals (expires);

-- What plugins keep between calls. size is what an entry costs of its quota.
CREATE TABLE state (
    plugin TEXT NOT NULL,
    owner  TEXT NOT NULL,
    name   TEXT NOT NULL,
    size   BIGINT NOT NULL,
    sealed BYTEA NOT NULL,
    PRIMARY KEY (plugin, owner, name)
);

-- Each value is an age file of its own.
CREATE TABLE secrets (
    name      TEXT PRIMARY KEY,
    updated   BIGINT NOT NULL,
    encrypted BYTEA NOT NULL
);

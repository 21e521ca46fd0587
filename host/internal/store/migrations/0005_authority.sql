-- A mark shows that the holder of the root key wrote the record, and after which other.
ALTER TABLE ledger ADD COLUMN mark BYTEA;

-- edge has the subtrees from which the tree grows on. A kept one was given to somebody.
CREATE TABLE checkpoints (
    size   BIGINT PRIMARY KEY,
    signed BIGINT NOT NULL,
    kept   BIGINT NOT NULL,
    edge   TEXT NOT NULL,
    note   TEXT NOT NULL
);

-- The subtrees that stand for pruned records, in order.
CREATE TABLE pruned (
    nth    BIGINT PRIMARY KEY,
    height BIGINT NOT NULL,
    hash   BYTEA NOT NULL
);

-- The keys of capabilities. Each signs from begins, and verifies until expires.
CREATE TABLE signers (
    id      TEXT PRIMARY KEY,
    begins  BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    sealed  BYTEA NOT NULL
);

CREATE TABLE revocations (
    kind    TEXT NOT NULL,
    name    TEXT NOT NULL,
    made    BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (kind, name)
);
-- This changes whenever they do.
ALTER TABLE epoch ADD COLUMN revocations TEXT NOT NULL DEFAULT '';

CREATE TABLE labels (
    owner   TEXT NOT NULL,
    agent   TEXT NOT NULL,
    label   TEXT NOT NULL,
    tool    TEXT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (owner, agent, label)
);
CREATE INDEX labels_by_expiry ON labels (expires);
ALTER TABLE state ADD COLUMN labels TEXT NOT NULL DEFAULT '[]';

-- A row is one slice of a counter's window. amount is in ten-thousandths.
CREATE TABLE counters (
    owner   TEXT NOT NULL,
    name    TEXT NOT NULL,
    expires BIGINT NOT NULL,
    amount  BIGINT NOT NULL,
    PRIMARY KEY (owner, name, expires)
);
CREATE INDEX counters_by_expiry ON counters (expires);

-- rested is when all of the rate is free again, in nanoseconds.
CREATE TABLE rates (
    id      TEXT PRIMARY KEY,
    rested  BIGINT NOT NULL,
    expires BIGINT NOT NULL
);
CREATE INDEX rates_by_expiry ON rates (expires);

-- The calls in progress under each limit on concurrency.
CREATE TABLE running (
    id      TEXT NOT NULL,
    attempt TEXT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (id, attempt)
);

-- The keys that a write's requests carry are made from its seed. One of unknown outcome is held until it is settled.
ALTER TABLE writes ADD COLUMN seed TEXT NOT NULL DEFAULT '';
-- owner stands for the user and the tool, and reserved is what the write added to counters.
ALTER TABLE writes ADD COLUMN owner TEXT NOT NULL DEFAULT '';
ALTER TABLE writes ADD COLUMN reserved TEXT NOT NULL DEFAULT '{}';
CREATE INDEX writes_unsettled ON writes (owner) WHERE expires = 9223372036854775807;
UPDATE writes SET expires = 9223372036854775807 WHERE state IN ('running', 'unknown');

-- A digest for each part of the active version, to record what a reload changes.
ALTER TABLE active ADD COLUMN parts TEXT NOT NULL DEFAULT '{}';

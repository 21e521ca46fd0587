-- How far each sink has the ledger. Until expires, only holder sends to it.
CREATE TABLE sinks (
    name      TEXT PRIMARY KEY,
    delivered BIGINT NOT NULL,
    holder    TEXT NOT NULL,
    expires   BIGINT NOT NULL
);

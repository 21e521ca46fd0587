-- Proof of which root key the store needs, and keys that are sealed under it.
CREATE TABLE keys (
    name   TEXT PRIMARY KEY,
    sealed BYTEA NOT NULL
);

-- The store's life since it was made or last restored. broken is set once it is
-- found to have lost its latest writes. Counting probes shows that it takes writes.
CREATE TABLE epoch (
    id     BIGINT NOT NULL,
    place  TEXT NOT NULL,
    broken BIGINT NOT NULL,
    probes BIGINT NOT NULL
);
INSERT INTO epoch VALUES (0, '', 0, 0);

-- The one version of the workspace that decides calls, with a digest for each of its plugins.
CREATE TABLE active (
    version TEXT NOT NULL,
    plugins TEXT NOT NULL,
    changed BIGINT NOT NULL
);
INSERT INTO active VALUES ('', '{}', 0);

-- The versions that were active once.
CREATE TABLE replaced (
    version TEXT PRIMARY KEY
);

-- The processes that serve. Each has seen that active was version, and follows it unless it has a problem.
CREATE TABLE nodes (
    id      TEXT PRIMARY KEY,
    name    TEXT NOT NULL,
    version TEXT NOT NULL,
    problem TEXT NOT NULL,
    expires BIGINT NOT NULL
);

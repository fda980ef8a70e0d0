CREATE TABLE items (
    grp TEXT NOT NULL,
    member TEXT NOT NULL,
    revision INTEGER NOT NULL,
    open_partition TEXT,
    open_at INTEGER,
    log_partition TEXT,
    log_at INTEGER,
    tag TEXT NOT NULL,
    expires INTEGER,
    format INTEGER NOT NULL,
    data TEXT NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (grp, member)
) STRICT;

CREATE INDEX items_by_expiry ON items (expires) WHERE expires IS NOT NULL;

-- Both indexes. SQLite's own would be rewritten by every update of an item, moved or not.
CREATE TABLE entries (
    is_log INTEGER NOT NULL,
    part TEXT NOT NULL,
    at INTEGER NOT NULL,
    grp TEXT NOT NULL,
    member TEXT NOT NULL,
    tag TEXT NOT NULL,
    PRIMARY KEY (is_log, part, at, grp, member)
) STRICT, WITHOUT ROWID;

CREATE INDEX entries_by_tag ON entries (is_log, part, tag, at, grp, member);

CREATE TABLE objects (
    name TEXT PRIMARY KEY,
    bytes BLOB NOT NULL
) STRICT;

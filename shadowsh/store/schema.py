"""The tables of ledger.sqlite and contents.sqlite. docs/storage.md says what each holds."""

VERSION = 3  # it has the tables of version 2
FILE_NAME = "ledger.sqlite"

SINCE_VERSION_1 = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE operations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    step_count INTEGER NOT NULL,
    details BLOB NOT NULL,
    steps BLOB NOT NULL
);
CREATE INDEX changing_operations ON operations (state) WHERE step_count > 0;
"""
SINCE_VERSION_2 = """
CREATE TABLE roots (
    number INTEGER PRIMARY KEY, kind TEXT NOT NULL, directory BLOB NOT NULL, name BLOB NOT NULL
);
CREATE TABLE paths (
    root INTEGER, path BLOB, row BLOB NOT NULL, PRIMARY KEY (root, path)
) WITHOUT ROWID;
CREATE TABLE checkpoints (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, details BLOB NOT NULL
);
CREATE TABLE checkpoint_paths (
    checkpoint INTEGER, root INTEGER, path BLOB, row BLOB NOT NULL,
    PRIMARY KEY (checkpoint, root, path)
) WITHOUT ROWID;
"""

# The project's contents.sqlite: what each version adds to the one before it.
CONTENTS = (
    """
CREATE TABLE contents (digest BLOB PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE holds (session TEXT, digest BLOB, PRIMARY KEY (session, digest)) WITHOUT ROWID;
CREATE TABLE syncs (count INTEGER NOT NULL);
INSERT INTO syncs VALUES (0);
""",
    """
CREATE INDEX holds_by_digest ON holds (digest);
CREATE TABLE families (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    base BLOB NOT NULL,
    base_size INTEGER NOT NULL,
    base_weight INTEGER NOT NULL,
    last INTEGER NOT NULL,
    weight INTEGER NOT NULL
);
CREATE TABLE versions (
    digest BLOB PRIMARY KEY, family INTEGER NOT NULL, number INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX versions_by_family ON versions (family);
CREATE TABLE pages (
    family INTEGER, offset INTEGER, version INTEGER, data BLOB NOT NULL,
    PRIMARY KEY (family, offset, version)
);
CREATE TABLE samples (sample INTEGER, family INTEGER, PRIMARY KEY (sample, family)) WITHOUT ROWID;
CREATE INDEX samples_by_family ON samples (family);
""",
)

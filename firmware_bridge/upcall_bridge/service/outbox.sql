-- One row: the JSON of OutboxState, and its CRC-32.
CREATE TABLE state (json TEXT NOT NULL, checksum INTEGER NOT NULL) STRICT;

-- Detections that are in no message yet. The other columns repeat parts of `json` for queries.
CREATE TABLE pending (
    id INTEGER PRIMARY KEY, label TEXT NOT NULL, score REAL NOT NULL, snr_db REAL,
    start_s REAL NOT NULL, json TEXT NOT NULL, checksum INTEGER NOT NULL, is_first INTEGER NOT NULL
) STRICT;
CREATE INDEX pending_by_priority ON pending (is_first DESC, score DESC, snr_db DESC, id);

-- Messages that the link has not confirmed. Their bytes never change.
CREATE TABLE queued (sequence INTEGER PRIMARY KEY, payload BLOB NOT NULL) STRICT;

-- What the last day may have cost.
CREATE TABLE charges (
    id INTEGER PRIMARY KEY, time_s REAL NOT NULL, units INTEGER NOT NULL,
    from_reserve INTEGER NOT NULL, is_evidence INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Leave free pages in the file, so that a full disk can still be reported.
CREATE TABLE ballast (bytes BLOB);
INSERT INTO ballast VALUES (zeroblob(300000));
DROP TABLE ballast;

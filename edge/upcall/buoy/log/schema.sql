-- Rows have the same time columns. utc_s is Unix time, which a clock step corrects in place.
-- uptime_s counts from the boot that the run names, and `sample` counts the run's audio.

CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL, buoy TEXT NOT NULL, boot_id TEXT NOT NULL, rate_hz REAL,
    replay INTEGER NOT NULL,
    stopped INTEGER NOT NULL DEFAULT 0,  -- 1 after a clean end
    run_key INTEGER NOT NULL DEFAULT 0  -- random, or 0 in rows of version 1
);

CREATE TABLE detections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL, utc_s REAL NOT NULL, uptime_s REAL NOT NULL, sample INTEGER NOT NULL,
    trusted INTEGER NOT NULL,
    start_s REAL NOT NULL, end_s REAL NOT NULL, low_hz REAL NOT NULL, high_hz REAL NOT NULL,
    label TEXT NOT NULL, score REAL NOT NULL, snr_db REAL,
    track BLOB NOT NULL,  -- hertz, as little-endian doubles
    channel INTEGER NOT NULL, model TEXT NOT NULL,
    run_key INTEGER NOT NULL DEFAULT 0,
    checksum INTEGER,  -- NULL in rows of version 1
    level_db REAL, level_unit TEXT NOT NULL DEFAULT ''
);

CREATE TABLE effort (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL, utc_s REAL NOT NULL, uptime_s REAL NOT NULL, sample INTEGER NOT NULL,
    trusted INTEGER NOT NULL,
    duration_s REAL NOT NULL,
    gap TEXT,  -- the cause, or NULL if the span was analysed
    samples INTEGER NOT NULL, model TEXT NOT NULL,
    threshold TEXT NOT NULL,  -- JSON: the threshold of each class that was analysed
    checksum INTEGER,
    noise TEXT NOT NULL DEFAULT '',  -- JSON: each class's mean in-band power, in level_unit
    level_unit TEXT NOT NULL DEFAULT ''
);

CREATE TABLE health (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL, utc_s REAL NOT NULL, uptime_s REAL NOT NULL, sample INTEGER NOT NULL,
    trusted INTEGER NOT NULL,
    duration_s REAL NOT NULL, channel INTEGER NOT NULL, level_db REAL, peak_db REAL,
    clipped_fraction REAL NOT NULL, flat_s REAL NOT NULL, dropped_s REAL NOT NULL,
    disk_free_mb REAL, memory_mb REAL, temperature_c REAL, faults INTEGER NOT NULL
);

CREATE TABLE clock_steps (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL, utc_s REAL NOT NULL, uptime_s REAL NOT NULL, sample INTEGER NOT NULL,
    trusted INTEGER NOT NULL,
    step_s REAL NOT NULL
);

-- Detections that were made and are not in the log.
CREATE TABLE losses (id INTEGER PRIMARY KEY, run INTEGER NOT NULL, count INTEGER NOT NULL);

CREATE TABLE clips (
    id INTEGER PRIMARY KEY,  -- its detection's
    score REAL NOT NULL, bytes INTEGER NOT NULL, start_s REAL NOT NULL, flac BLOB NOT NULL
);
CREATE INDEX clips_by_score ON clips (score, id, bytes);

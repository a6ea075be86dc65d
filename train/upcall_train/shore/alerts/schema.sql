-- Times are Unix seconds.

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY,
    uid TEXT NOT NULL UNIQUE,
    created_s REAL NOT NULL,
    kind TEXT NOT NULL,
    buoy TEXT NOT NULL,
    label TEXT NOT NULL,
    time_s REAL NOT NULL,
    detail TEXT NOT NULL,
    is_urgent INTEGER NOT NULL
);
CREATE INDEX alerts_by_subject ON alerts (kind, buoy, label, time_s);

CREATE TABLE notifications (
    id INTEGER PRIMARY KEY,
    uid TEXT NOT NULL UNIQUE,
    destination TEXT NOT NULL,
    is_urgent INTEGER NOT NULL,
    created_s REAL NOT NULL,
    attempt_count INTEGER NOT NULL DEFAULT 0,
    next_attempt_s REAL NOT NULL DEFAULT 0,
    error_message TEXT,  -- Of the last attempt.
    sent_s REAL
);
CREATE INDEX notifications_by_time ON notifications (destination, is_urgent, created_s);
CREATE INDEX unsent_notifications ON notifications (destination) WHERE sent_s IS NULL;

-- One row for each destination that was configured when the alert was raised.
CREATE TABLE deliveries (
    alert_id INTEGER NOT NULL REFERENCES alerts,
    destination TEXT NOT NULL,
    notification_id INTEGER REFERENCES notifications,  -- Null until the alert is in one.
    PRIMARY KEY (alert_id, destination)
);
CREATE INDEX deliveries_by_notification ON deliveries (notification_id, destination);

-- Faults that have been alerted and have not cleared since.
CREATE TABLE conditions (kind TEXT NOT NULL, buoy TEXT NOT NULL, PRIMARY KEY (kind, buoy));

-- The last row ids that were read from the store, and the times of checks.
CREATE TABLE checkpoints (name TEXT PRIMARY KEY, value REAL NOT NULL);

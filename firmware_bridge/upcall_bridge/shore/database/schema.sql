-- Times are Unix seconds. Ids rise in order of arrival, and no row is deleted.

-- Everything that was received, repeats and empty mailbox checks included.
CREATE TABLE payloads (
    id INTEGER PRIMARY KEY,
    received_s REAL NOT NULL,
    source TEXT NOT NULL,  -- rock7, cloudloop, mqtt, mqtt-clip or unknown
    device TEXT NOT NULL,  -- The modem's IMEI, or the MQTT topic.
    thing TEXT NOT NULL,  -- Cloudloop's id of the device.
    momsn INTEGER,
    session_s REAL,  -- The time of the Iridium session.
    latitude_deg REAL,  -- Iridium's estimate, and its circular error probable.
    longitude_deg REAL,
    cep_km REAL,
    is_pending INTEGER NOT NULL DEFAULT 1,
    error_message TEXT,
    buoy_id INTEGER REFERENCES buoys,
    data BLOB NOT NULL
);
CREATE INDEX pending_payloads ON payloads (id) WHERE is_pending;
CREATE INDEX invalid_payloads ON payloads (id) WHERE error_message IS NOT NULL;
CREATE INDEX positions ON payloads (buoy_id, session_s) WHERE latitude_deg IS NOT NULL;

-- One row for each address, and one more for each copy of its state.
CREATE TABLE buoys (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    number INTEGER NOT NULL,
    instance INTEGER NOT NULL,  -- 0 unless this is a copy.
    display_name TEXT NOT NULL,  -- Never changes, because verdicts refer to it.
    has_copies INTEGER NOT NULL DEFAULT 0,
    is_renumbered INTEGER NOT NULL DEFAULT 0,  -- It reported that its outbox was replaced.
    last_contact_s REAL NOT NULL DEFAULT 0,
    last_payload_id INTEGER REFERENCES payloads,  -- The route for commands.
    UNIQUE (name, number, instance)
);
CREATE INDEX buoys_by_number ON buoys (number);

-- Distinct messages. The bytes are those of the payload.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    payload_id INTEGER NOT NULL REFERENCES payloads,
    buoy_id INTEGER NOT NULL REFERENCES buoys,
    sequence INTEGER NOT NULL,
    instance INTEGER NOT NULL,
    received_s REAL NOT NULL,
    clock_unset INTEGER NOT NULL,
    is_version_1 INTEGER NOT NULL
);
CREATE INDEX messages_by_sequence ON messages (buoy_id, sequence);

CREATE TABLE detections (
    id INTEGER PRIMARY KEY,
    message_id INTEGER NOT NULL REFERENCES messages,
    buoy_id INTEGER NOT NULL REFERENCES buoys,
    label TEXT NOT NULL,
    channel INTEGER NOT NULL,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    low_hz REAL NOT NULL,
    high_hz REAL NOT NULL,
    score REAL NOT NULL,
    snr_db REAL NOT NULL,
    track TEXT NOT NULL,  -- A JSON array, in Hz.
    occurrence INTEGER NOT NULL,
    -- Set if a heartbeat that arrived later showed that a renumbered buoy sent it again.
    is_duplicate INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX detections_by_time ON detections (buoy_id, start_s);

CREATE TABLE heartbeats (
    id INTEGER PRIMARY KEY,
    message_id INTEGER NOT NULL REFERENCES messages,
    buoy_id INTEGER NOT NULL REFERENCES buoys,
    sequence INTEGER NOT NULL,
    time_s REAL NOT NULL,
    period_s REAL NOT NULL,
    effort_s REAL NOT NULL,
    detections INTEGER NOT NULL,
    waiting INTEGER NOT NULL,
    noise_dbfs REAL,
    faults INTEGER NOT NULL,
    model TEXT NOT NULL,  -- 16 hexadecimal digits.
    threshold REAL,
    duty_percent REAL NOT NULL,
    budget_units INTEGER NOT NULL,
    spent_units INTEGER NOT NULL,
    command_number INTEGER NOT NULL,
    command_outcome INTEGER NOT NULL,
    battery_v REAL,
    latitude_deg REAL,
    longitude_deg REAL,
    lost INTEGER NOT NULL
);
CREATE INDEX heartbeats_by_time ON heartbeats (buoy_id, time_s);
CREATE INDEX heartbeats_by_arrival ON heartbeats (buoy_id, id);
CREATE INDEX heartbeats_by_sequence ON heartbeats (buoy_id, sequence);

-- A version 1 heartbeat has none.
CREATE TABLE class_statuses (
    id INTEGER PRIMARY KEY,
    heartbeat_id INTEGER NOT NULL REFERENCES heartbeats,
    label TEXT NOT NULL,
    threshold REAL,
    effort_s REAL NOT NULL,
    noise_db REAL,
    is_calibrated INTEGER NOT NULL
);
CREATE INDEX class_statuses_by_heartbeat ON class_statuses (heartbeat_id);

CREATE TABLE tallies (
    id INTEGER PRIMARY KEY,
    message_id INTEGER NOT NULL REFERENCES messages,
    buoy_id INTEGER NOT NULL REFERENCES buoys,
    label TEXT NOT NULL,
    count INTEGER NOT NULL,
    first_s REAL NOT NULL,
    last_s REAL NOT NULL,
    best_score REAL NOT NULL
);
CREATE INDEX tallies_by_time ON tallies (buoy_id, last_s);

-- Evidence and clips name their detection, which may arrive later. The content is in the payload.
CREATE TABLE evidence (
    id INTEGER PRIMARY KEY,
    payload_id INTEGER NOT NULL REFERENCES payloads,
    buoy_id INTEGER NOT NULL REFERENCES buoys,
    label TEXT NOT NULL,
    channel INTEGER NOT NULL,
    start_s REAL NOT NULL
);
CREATE INDEX evidence_by_time ON evidence (buoy_id, start_s);

CREATE TABLE clips (
    id INTEGER PRIMARY KEY,
    payload_id INTEGER NOT NULL REFERENCES payloads,
    buoy_id INTEGER NOT NULL REFERENCES buoys,
    label TEXT NOT NULL,
    channel INTEGER NOT NULL,
    start_s REAL NOT NULL,
    UNIQUE (buoy_id, start_s, label, channel)
);

CREATE TABLE commands (
    id INTEGER PRIMARY KEY,
    buoy_id INTEGER NOT NULL REFERENCES buoys,
    number INTEGER NOT NULL,
    description TEXT NOT NULL,
    queued_by TEXT NOT NULL,
    queued_s REAL NOT NULL,
    -- queued, sent, done, failed, interrupted, superseded or cancelled
    status TEXT NOT NULL DEFAULT 'queued',
    attempt_count INTEGER NOT NULL DEFAULT 0,
    next_attempt_s REAL NOT NULL DEFAULT 0,
    error_message TEXT,  -- Of the last attempt.
    sent_s REAL,
    heartbeat_id INTEGER REFERENCES heartbeats,  -- The one that reported the outcome.
    data BLOB NOT NULL,
    UNIQUE (buoy_id, number)
);

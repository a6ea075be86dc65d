"""Convert records to and from the log's rows, by column name.

The parsers raise one of ROW_ERRORS for a row that no writer could have stored.
"""

import json
import struct
import zlib
from array import array
from collections.abc import Mapping
from datetime import UTC, datetime
from math import isfinite
from typing import Any

from upcall.buoy.log.records import Detection, Effort, Fault, GapReason, Health, Timestamp
from upcall.events.event import TRACK_POINTS
from upcall.events.levels import average_levels
from upcall.events.serialization import convert_to_event, convert_to_record

ROW_ERRORS = (ValueError, TypeError, AttributeError, OverflowError, struct.error)
_MAX_UTC_S = 2**33
_MAX_DURATION_S = 1e8
_EVENT_COLUMNS = (
    "start_s", "end_s", "low_hz", "high_hz", "label", "score", "snr_db", "channel", "level_db",
    "level_unit",
)  # fmt: skip
_CHECKED_NUMBERS = (
    "id", "uptime_s", "sample", "run_key", "start_s", "end_s", "low_hz", "high_hz", "score",
    "snr_db", "channel", "level_db",
)  # fmt: skip
_NUMBER_PACKER = struct.Struct(f"<{len(_CHECKED_NUMBERS)}d")

type Row = Mapping[str, Any]


def compute_number_checksum(value: object) -> int:
    """Return one term of a row's checksum. An update replaces the term, so an error persists."""
    return zlib.crc32(struct.pack("<d", value + 0.0)) if isinstance(value, int | float) else 0


def compute_text_checksum(data: bytes | None) -> int:
    """Return the term of a text column. It takes bytes, because corrupt text cannot be decoded."""
    return zlib.crc32(data or b"")


def _format_noise(noise_db: Mapping[str, float | None]) -> str:
    # Five decimals keep the rounding errors of an hour's merges below 0.1 dB.
    levels = {label: round(level, 5) for label, level in noise_db.items() if level is not None}
    return json.dumps(levels, separators=(",", ":")) if levels else ""


def merge_noise(stored: bytes, stored_s: float, added: str, added_s: float) -> bytes:
    """Return the `noise` column of two successive spans. A corrupt value is left as it is."""
    try:
        first, second = (json.loads(text or "{}") for text in (stored, added))
        merged = {
            label: average_levels([(stored_s, first.get(label)), (added_s, second.get(label))])
            for label in first | second
        }
    except ROW_ERRORS:
        return stored
    return _format_noise(merged).encode()


def _compute_effort_checksum(row: Row) -> int:
    text = f"{row['gap'] or ''} {row['model']} {row['threshold']} {row['level_unit']}"
    numbers = row["utc_s"], row["duration_s"], row["uptime_s"]
    text_terms = zlib.crc32(text.encode()) + compute_text_checksum(row["noise"].encode())
    return text_terms + sum(map(compute_number_checksum, numbers))


def _compute_detection_checksum(row: Row) -> int:
    numbers = _NUMBER_PACKER.pack(*[row[column] or 0.0 for column in _CHECKED_NUMBERS])
    content = numbers + row["track"] + (row["label"] + row["model"] + row["level_unit"]).encode()
    return zlib.crc32(content) + compute_number_checksum(row["utc_s"])


def build_time_columns(at: Timestamp) -> dict[str, Any]:
    return {"utc_s": at.utc_s, "uptime_s": at.uptime_s, "sample": at.sample, "trusted": at.trusted}


def _parse_timestamp(row: Row) -> Timestamp:
    if not (abs(row["utc_s"]) < _MAX_UTC_S and isfinite(row["uptime_s"])):
        raise ValueError(f"utc_s is {row['utc_s']}")
    return Timestamp(
        utc_s=row["utc_s"],
        uptime_s=row["uptime_s"],
        sample=int(row["sample"]),
        trusted=bool(row["trusted"]),
        boot_id=str(row["boot_id"] or ""),
        run_key=int(row.get("run_key") or 0),
    )


def _parse_duration_s(row: Row) -> float:
    if not 0 <= row["duration_s"] < _MAX_DURATION_S:
        raise ValueError(f"duration_s is {row['duration_s']}")
    return float(row["duration_s"])


def build_detection_row(detection: Detection, row_id: int, run_key: int) -> dict[str, Any]:
    record = convert_to_record(detection.event)
    row = build_time_columns(detection.at) | {column: record[column] for column in _EVENT_COLUMNS}
    row |= {"track": array("d", record["track"]).tobytes(), "model": detection.model}
    row |= {"id": row_id, "run_key": run_key}
    return row | {"checksum": _compute_detection_checksum(row)}


def parse_detection_row(row: Row) -> Detection:
    at = _parse_timestamp(row)
    event = convert_to_event(
        {
            **row,
            "track": array("d", row["track"]),
            "file": row["source"] if row["replay"] else "",
            "start_utc": datetime.fromtimestamp(at.utc_s, UTC),
        }
    )
    if row.get("checksum") is not None:
        is_valid = row["checksum"] == _compute_detection_checksum(row)
    else:  # Rows of version 1 have no checksum.
        is_valid = (
            "\ufffd" not in row["label"]
            and 0 <= event.score <= 1
            and 0 <= event.end_s - event.start_s < _MAX_DURATION_S
            and 0 <= event.low_hz <= event.high_hz < 1e6
            and len(event.track) in (0, TRACK_POINTS)
            and all(abs(pitch_hz) < 1e6 for pitch_hz in event.track)
        )
    if not is_valid:
        raise ValueError("its values are inconsistent")
    return Detection(at, event, str(row["model"]), row["id"], run_id=row["run"])


def build_effort_row(effort: Effort) -> dict[str, Any]:
    row = build_time_columns(effort.at) | {
        "duration_s": effort.duration_s,
        "gap": effort.gap,
        "samples": effort.samples,
        "model": effort.model,
        "threshold": json.dumps(dict(effort.thresholds)) if effort.thresholds else "",
        "noise": _format_noise(effort.noise_db),
        "level_unit": effort.level_unit,
    }
    return row | {"checksum": _compute_effort_checksum(row)}


def parse_effort_row(row: Row) -> Effort:
    if row.get("checksum") is not None and row["checksum"] != _compute_effort_checksum(row):
        raise ValueError("its values are inconsistent")
    thresholds = json.loads(row["threshold"] or "{}")
    noise_db = json.loads(row.get("noise") or "{}")
    if row["model"]:
        int(row["model"], 16)  # A model id is hexadecimal.
    return Effort(
        at=_parse_timestamp(row),
        duration_s=_parse_duration_s(row),
        gap=None if row["gap"] is None else GapReason(row["gap"]),
        samples=int(row["samples"]),
        model=row["model"],
        thresholds={label: float(threshold) for label, threshold in thresholds.items()},
        noise_db={label: float(level_db) for label, level_db in noise_db.items()},
        level_unit=row.get("level_unit") or "",
    )


def build_health_row(health: Health) -> dict[str, Any]:
    return build_time_columns(health.at) | {
        "duration_s": health.duration_s,
        "channel": health.channel,
        "level_db": health.level_db,
        "peak_db": health.peak_db,
        "clipped_fraction": health.clipped_fraction,
        "flat_s": health.flat_s,
        "dropped_s": health.dropped_s,
        "disk_free_mb": health.disk_free_mb,
        "memory_mb": health.memory_mb,
        "temperature_c": health.temperature_c,
        "faults": int(health.faults),
    }


def parse_health_row(row: Row) -> Health:
    def parse_optional(column: str) -> float | None:
        if row[column] is not None and not abs(row[column]) < (400 if "db" in column else 1e12):
            raise ValueError(f"{column} is {row[column]}")
        return None if row[column] is None else float(row[column])

    return Health(
        at=_parse_timestamp(row),
        duration_s=_parse_duration_s(row),
        channel=int(row["channel"]),
        level_db=parse_optional("level_db"),
        peak_db=parse_optional("peak_db"),
        clipped_fraction=float(row["clipped_fraction"]),
        flat_s=float(row["flat_s"]),
        dropped_s=float(row["dropped_s"]),
        disk_free_mb=parse_optional("disk_free_mb"),
        memory_mb=parse_optional("memory_mb"),
        temperature_c=parse_optional("temperature_c"),
        faults=Fault(row["faults"] & 0xFFFF),
        id=row["id"],
    )

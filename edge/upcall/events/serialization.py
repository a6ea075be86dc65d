"""Convert events to and from records with literal keys. Every stored format goes through here."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from math import isfinite, nan
from typing import Any

from upcall.events.event import Event
from upcall.util.utc import format_utc, parse_utc

# In the order of the detections CSV.
LABEL_COLUMNS = ("file", "start_s", "end_s", "low_hz", "high_hz", "label")
VERSION_1_COLUMNS = (*LABEL_COLUMNS, "score", "snr_db", "channel", "start_utc", "buoy", "track")
COLUMNS = (*VERSION_1_COLUMNS, "level_db", "level_unit", "site")


def convert_to_record(event: Event) -> dict[str, Any]:
    """Return the exact values of `event`, as JSON types. A non-finite number becomes None."""
    return {
        "file": event.file,
        "start_s": event.start_s,
        "end_s": event.end_s,
        "low_hz": event.low_hz if isfinite(event.low_hz) else None,
        "high_hz": event.high_hz if isfinite(event.high_hz) else None,
        "label": event.label,
        "score": event.score if isfinite(event.score) else None,
        "snr_db": event.snr_db if isfinite(event.snr_db) else None,
        "channel": event.channel,
        "start_utc": event.start_utc and event.start_utc.isoformat(),
        "buoy": event.buoy,
        "track": list(event.track),
        "level_db": event.level_db,
        "level_unit": event.level_unit,
        "site": event.site,
    }


_OUTPUT_DIGITS = {"start_s": 4, "end_s": 4, "low_hz": 1, "high_hz": 1, "score": 6, "snr_db": 1}


def convert_to_rounded_record(event: Event) -> dict[str, Any]:
    """Return the values of `event`, rounded as every output format writes them."""
    record = convert_to_record(event)
    for key, digits in _OUTPUT_DIGITS.items():
        if record[key] is not None:
            record[key] = round(record[key], digits)
    record["start_utc"] = format_utc(event.start_utc) or None
    record["track"] = [round(pitch_hz, 1) for pitch_hz in event.track]
    return record


def convert_to_event(record: Mapping[str, Any]) -> Event:
    """Build an event from a record, whose numbers may be text. Other keys are ignored.

    A missing band or SNR is NaN and a missing score is 1. Raises KeyError, TypeError or ValueError.
    """
    start_utc: str | datetime | None = record.get("start_utc") or None
    track: str | Iterable[float] = record.get("track") or ()
    return Event(
        start_s=float(record["start_s"]),
        end_s=float(record["end_s"]),
        low_hz=_convert_number(record.get("low_hz"), nan),
        high_hz=_convert_number(record.get("high_hz"), nan),
        label=str(record["label"]),
        score=_convert_number(record.get("score"), 1.0),
        snr_db=_convert_number(record.get("snr_db"), nan),
        track=tuple(map(float, track.split() if isinstance(track, str) else track)),
        file=str(record.get("file") or ""),
        channel=int(record.get("channel") or 1),
        start_utc=parse_utc(start_utc) if isinstance(start_utc, str) else start_utc,
        buoy=str(record.get("buoy") or ""),
        level_db=_convert_number(record.get("level_db"), None),
        level_unit=str(record.get("level_unit") or ""),
        site=str(record.get("site") or ""),
    )


def _convert_number[T](value: float | str | None, default: T) -> float | T:
    return default if value is None or value == "" else float(value)

"""The bit layouts of detections, tallies and heartbeats, which both message versions share."""

import math
from io import BytesIO
from typing import Any

from upcall.events.event import TRACK_POINTS, Event
from upcall_bridge.errors import MessageError
from upcall_bridge.wire.bitfields import BitField, BitLayout
from upcall_bridge.wire.records import Heartbeat, Tally, truncate_utf8

MAX_OFFSET_S = 167_000
_STEPS_PER_OCTAVE = 200
_POINT_NAMES = [f"point {index}" for index in range(TRACK_POINTS)]

BASE_TIME = BitLayout(BitField("time_s", 32))
THRESHOLD_FIELD = BitField("threshold", 16, 10_000, is_optional=True)
_DETECTION = BitLayout(
    BitField("offset_s", 24, 100),
    BitField("duration_s", 16, 100),
    BitField("score", 8, 250),
    BitField("snr_db", 8, 2, -40),
    BitField("low_octaves", 12, _STEPS_PER_OCTAVE),
    BitField("high_octaves", 12, _STEPS_PER_OCTAVE),
)
_TRACK = BitLayout(*(BitField(name, 6, 63) for name in _POINT_NAMES))
_TALLY = BitLayout(
    BitField("count", 24),
    BitField("first_s", 32),
    BitField("last_s", 32),
    BitField("best_score", 8, 250),
)
_HEARTBEAT = BitLayout(
    BitField("time_s", 32),
    BitField("period_s", 24),
    BitField("effort_s", 24),
    BitField("detections", 24),
    BitField("waiting", 16),
    BitField("noise_dbfs", 16, 10, -300, is_optional=True),
    BitField("faults", 16),
    BitField("model", 64),
    THRESHOLD_FIELD,
    BitField("duty_percent", 8, 2),
    BitField("budget_units", 16),
    BitField("spent_units", 16),
    BitField("command_number", 44),
    BitField("command_outcome", 4),
    BitField("battery_v", 16, 1000, is_optional=True),
    BitField("latitude_deg", 24, 40_000, -90, is_optional=True),
    BitField("longitude_deg", 24, 40_000, -180, is_optional=True),
)
DETECTION_BYTES = _DETECTION.size + _TRACK.size


def read_fields(source: BytesIO, layout: BitLayout) -> dict[str, Any]:
    return layout.unpack(source.read(layout.size))


def read_text(source: BytesIO, byte_count: int, max_bytes: int) -> str:
    text = source.read(byte_count)
    if len(text) < byte_count or byte_count > max_bytes:
        raise MessageError(f"a name of {byte_count} bytes is truncated or longer than {max_bytes}")
    return truncate_utf8(text.decode(errors="replace"), max_bytes)


def _convert_to_octaves(frequency_hz: float) -> float:
    return math.log2(1 + max(frequency_hz, 0))


def _decode_band_hz(values: dict[str, float]) -> tuple[float, float]:
    return 2 ** values["low_octaves"] - 1, 2 ** values["high_octaves"] - 1


def pack_detection(event: Event, base_s: float) -> bytes:
    data = _DETECTION.pack(
        {
            "offset_s": event.start_s - base_s,
            "duration_s": event.end_s - event.start_s,
            "score": event.score,
            "snr_db": event.snr_db,
            "low_octaves": _convert_to_octaves(min((event.low_hz, *event.track))),
            "high_octaves": _convert_to_octaves(max((event.high_hz, *event.track))),
        }
    )
    if not event.track:
        return data
    # The track is relative to the band as the shore decodes it.
    low_hz, high_hz = _decode_band_hz(_DETECTION.unpack(data))
    fractions = [(pitch_hz - low_hz) / (high_hz - low_hz or 1) for pitch_hz in event.track]
    return data + _TRACK.pack(dict(zip(_POINT_NAMES, fractions, strict=True)))


def read_detection(
    source: BytesIO, label: str, base_s: int, channel: int, has_track: bool
) -> Event:
    values = read_fields(source, _DETECTION)
    low_hz, high_hz = _decode_band_hz(values)
    if high_hz < low_hz or values["score"] > 1:
        raise MessageError("a detection's band or score is impossible")
    track: tuple[float, ...] = ()
    if has_track:
        fractions = read_fields(source, _TRACK)
        track = tuple(low_hz + fractions[name] * (high_hz - low_hz) for name in _POINT_NAMES)
    start_s = base_s + values["offset_s"]
    return Event(
        start_s=start_s,
        end_s=start_s + values["duration_s"],
        low_hz=low_hz,
        high_hz=high_hz,
        label=label,
        score=values["score"],
        snr_db=values["snr_db"],
        track=track,
        channel=channel,
    )


def pack_tally(tally: Tally) -> bytes:
    return _TALLY.pack(
        {
            "count": tally.count,
            "first_s": tally.first_s,
            "last_s": tally.last_s,
            "best_score": tally.best_score,
        }
    )


def read_tally(source: BytesIO, label: str) -> Tally:
    values = read_fields(source, _TALLY)
    return Tally(label, values["count"], values["first_s"], values["last_s"], values["best_score"])


def convert_heartbeat_to_record(heartbeat: Heartbeat) -> dict[str, Any]:
    """Return the fields that both versions have, by their names on the wire and ashore."""
    return {
        "time_s": heartbeat.time_s,
        "period_s": heartbeat.period_s,
        "effort_s": heartbeat.effort_s,
        "detections": heartbeat.detections,
        "waiting": heartbeat.waiting,
        "noise_dbfs": heartbeat.noise_dbfs,
        "faults": heartbeat.faults,
        "model": heartbeat.model,
        "threshold": heartbeat.threshold,
        "duty_percent": heartbeat.duty_percent,
        "budget_units": heartbeat.budget_units,
        "spent_units": heartbeat.spent_units,
        "command_number": heartbeat.command_number,
        "command_outcome": heartbeat.command_outcome,
        "battery_v": heartbeat.battery_v,
        "latitude_deg": heartbeat.latitude_deg,
        "longitude_deg": heartbeat.longitude_deg,
    }


def pack_heartbeat(heartbeat: Heartbeat) -> bytes:
    return _HEARTBEAT.pack(convert_heartbeat_to_record(heartbeat))


def read_heartbeat(source: BytesIO) -> Heartbeat:
    values = read_fields(source, _HEARTBEAT)
    return Heartbeat(
        time_s=values["time_s"],
        period_s=values["period_s"],
        effort_s=values["effort_s"],
        detections=values["detections"],
        waiting=values["waiting"],
        noise_dbfs=values["noise_dbfs"],
        faults=values["faults"],
        model=values["model"],
        threshold=values["threshold"],
        duty_percent=values["duty_percent"],
        budget_units=values["budget_units"],
        spent_units=values["spent_units"],
        command_number=values["command_number"],
        command_outcome=values["command_outcome"],
        battery_v=values["battery_v"],
        latitude_deg=values["latitude_deg"],
        longitude_deg=values["longitude_deg"],
    )

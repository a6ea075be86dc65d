"""The bit layout of an evidence record."""

from io import BytesIO

from upcall_bridge.wire.bitfields import BitField, BitLayout
from upcall_bridge.wire.record_codecs import read_fields
from upcall_bridge.wire.records import Evidence

_HEADER = BitLayout(
    BitField("start_s", 40, 100),
    BitField("channel", 6, 1, 1),
    BitField("lead_s", 16, 100),
    BitField("duration_cs", 16, 1, 1),
    BitField("low_hz", 18),
    BitField("bandwidth_hz", 18, 1, 1),
    BitField("floor_db", 9, 4),
    BitField("step_db", 7, 4),
    BitField("column_count", 8, 1, 1),
    BitField("row_count", 6, 1, 1),
)
EVIDENCE_HEADER_BYTES = _HEADER.size


def pack_evidence(evidence: Evidence) -> bytes:
    values = {
        "start_s": evidence.start_s,
        "channel": evidence.channel,
        "lead_s": evidence.lead_s,
        "duration_cs": 100 * evidence.duration_s,
        "low_hz": evidence.low_hz,
        "bandwidth_hz": evidence.high_hz - evidence.low_hz,
        "floor_db": evidence.floor_db,
        "step_db": evidence.step_db,
        "column_count": evidence.column_count,
        "row_count": evidence.row_count,
    }
    return _HEADER.pack(values) + evidence.coded_levels


def read_evidence(source: BytesIO, label: str) -> Evidence:
    values = read_fields(source, _HEADER)
    return Evidence(
        label=label,
        channel=values["channel"],
        start_s=values["start_s"],
        lead_s=values["lead_s"],
        duration_s=values["duration_cs"] / 100,
        low_hz=values["low_hz"],
        high_hz=values["low_hz"] + values["bandwidth_hz"],
        floor_db=values["floor_db"],
        step_db=values["step_db"],
        column_count=values["column_count"],
        row_count=values["row_count"],
        coded_levels=source.read(),
    )

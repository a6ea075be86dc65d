"""The columns of the PARS files, and the checks that NOAA's loader applies to their values."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from math import inf

from upcall.deployments.values import parse_quantity
from upcall.errors import TableError
from upcall_train.presence.pars import codes

type Record = dict[str, object]

METADATA_COLUMNS = (
    "deployment_organization_code", "deployment_code", "project_name", "site_code",
    "monitoring_start_datetime", "monitoring_end_datetime", "deployment_latitude",
    "deployment_longitude", "deployment_platform_type_code", "deployment_platform_id",
    "deployment_water_depth_m", "recording_device_depth_m", "recording_device_code",
    "recording_device_type_code", "recording_duration_secs", "recording_interval_secs",
    "recording_sample_rate_khz", "recording_bit_depth", "recording_n_channels",
    "recording_timezone", "dynamic_management_platform", "deployment_url", "points_of_contact",
    "project_funding",
)  # fmt: skip
ANALYSIS_COLUMNS = (
    "deployment_code", "analysis_organization_code", "analysis_sound_source_codes",
    "analysis_start_datetime", "analysis_end_datetime", "analysis_sample_rate_khz",
    "analysis_min_frequency_khz", "analysis_max_frequency_khz", "analysis_processing_code",
    "analysis_protocol_reference", "analysis_citations", "analysis_detector_code",
    "analysis_detector_version",
)  # fmt: skip
DETECTION_COLUMNS = (
    *ANALYSIS_COLUMNS, "detection_start_datetime", "detection_end_datetime",
    "detection_effort_secs", "detection_sound_source_code", "detection_call_type_code",
    "detection_n_validated", "detection_result_code", "localization_method_code",
    "localization_latitude", "localization_longitude", "localization_distance_m",
)  # fmt: skip
OPTIONAL_COLUMNS = (
    "deployment_platform_id", "dynamic_management_platform", "deployment_url", "analysis_citations",
)  # fmt: skip
_CODES = {
    "deployment_organization_code": codes.ORGANIZATIONS,
    "analysis_organization_code": codes.ORGANIZATIONS,
    "deployment_platform_type_code": codes.PLATFORM_TYPES,
    "recording_device_type_code": codes.DEVICE_TYPES,
    "analysis_sound_source_codes": codes.SOUND_SOURCES,
    "detection_call_type_code": codes.CALL_TYPES,
    "dynamic_management_platform": frozenset({"TRUE", "FALSE"}),
}
_RANGES = {
    "deployment_water_depth_m": (0, inf),
    "recording_duration_secs": (0, inf),
    "recording_interval_secs": (0, inf),
    "recording_sample_rate_khz": (0.1, 2000),
    "recording_bit_depth": (1, 64),
    "recording_n_channels": (1, inf),
    "analysis_sample_rate_khz": (0.1, 2000),
    "analysis_min_frequency_khz": (0, 1000),
    "analysis_max_frequency_khz": (0, 1000),
}
_MAX_LISTED_CODES = 6


def format_code(text: str) -> str:
    """Return `text` in the characters of a code: A-Z, digits, underscore and hyphen."""
    ascii_text = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return re.sub(r"[^A-Z0-9_-]+", "_", ascii_text.upper()).strip("_-")


def parse_values(cells: Mapping[str, str]) -> Record:
    """Convert a deployment's cells to codes and numbers. An invalid number stays text."""
    record: Record = dict(cells)
    for column, cell in cells.items():
        if column in _CODES or column in ("analysis_detector_code", "site_code"):
            code = format_code(cell)
            record[column] = {"YES": "TRUE", "NO": "FALSE"}.get(code, code)
        elif column in _RANGES:
            # Seconds are the only values large enough for a thousands separator.
            is_grouped = column.endswith("_secs") and re.fullmatch(r"[1-9]\d?[.,]\d{3}", cell)
            with suppress(TableError):
                number = parse_quantity(cell, None if is_grouped else "")
                record[column] = int(number) if number.is_integer() else number
    return record


def list_missing_columns(record: Record, columns: Collection[str]) -> list[str]:
    return [c for c in columns if c not in OPTIONAL_COLUMNS and record.get(c) in (None, "")]


def check_values(record: Record, accepted_codes: Collection[str]) -> Iterator[str]:
    """Yield a message for each value that PARS would refuse."""
    for column, value in record.items():
        if value in (None, ""):
            continue
        if column in _CODES and value not in _CODES[column] and value not in accepted_codes:
            listed = sorted(_CODES[column])
            if len(listed) > _MAX_LISTED_CODES:
                listed = get_close_matches(str(value), listed)
            remedy = f"use {' or '.join(listed)}, or pass" if listed else "pass"
            yield f"{column} {value} is not a PARS code: {remedy} a new one with --accept-code"
        if column in _RANGES:
            low, high = _RANGES[column]
            if not (isinstance(value, int | float) and low <= value <= high):
                yield f"{column} must be a plain number in [{low}, {high}], got {value!r}"
    low_khz, high_khz = (record.get(f"analysis_{end}_frequency_khz") for end in ("min", "max"))
    if (
        isinstance(low_khz, int | float)
        and isinstance(high_khz, int | float)
        and low_khz > high_khz
    ):
        yield f"analysis_min_frequency_khz must be at most {high_khz}, got {low_khz}"
    zone = record.get("recording_timezone")
    if zone and not re.fullmatch(r"UTC(?:[-+]\d{4})?", str(zone)):
        yield f"recording_timezone must be like UTC or UTC-0500, got {zone!r}"

"""Build the PARS records of one deployment from its table row and its effort."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from math import ceil, floor
from typing import Any

import polars as pl

from upcall.deployments import Deployment
from upcall.deployments.values import parse_timezone
from upcall.errors import UpcallError
from upcall.presence import Result
from upcall.util.utc import DAY_S
from upcall_train.presence.pars.schema import Record, format_code, parse_values

_SPECIES_CODES = {
    "humpback": ("HUWH", "HUWH_MIX"),
    "fin": ("FIWH", "FIWH_20HZ"),
    "sei": ("SEWH", "SEWH_DS80HZ"),
    "blue": ("BLWH", "BLWH_MIX"),
    "minke": ("MIWH", "MIWH_PT"),
}
_NORTH_ATLANTIC_LONGITUDES = (-100, 40)
_SPECIES_ENTRY = re.compile(r"\s*([^=;,]+?)\s*=\s*([\w-]+)(?:\s*:\s*(\w+))?")


def _format_time(unix_s: float) -> str:
    return datetime.fromtimestamp(unix_s, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _get_span(effort: pl.DataFrame) -> tuple[int, int]:
    start_s, end_s = effort.select(pl.min("start_time_s"), pl.max("end_time_s")).row(0)
    return floor(start_s), ceil(end_s)


def _get_mode(effort: pl.DataFrame, column: str) -> Any:
    return effort[column].drop_nulls().mode().min()


def _convert_to_khz(frequency_hz: Any) -> float | None:
    return None if frequency_hz is None else round(frequency_hz / 1000, 6)


def _measure_duty_cycle(effort: pl.DataFrame) -> tuple[int | None, int | None]:
    """Return the median duration of the recordings, and the median time between their starts."""
    files = (
        effort.filter(pl.col("file") != "")
        .group_by("file")
        .agg(start_s=pl.min("start_time_s"), end_s=pl.max("end_time_s"))
        .unique("start_s")
        .sort("start_s")
    )
    duration_s = (pl.col("end_s") - pl.col("start_s")).quantile(0.5, "higher")
    interval_s = pl.col("start_s").diff().quantile(0.5, "lower").fill_null(duration_s)
    return files.select(duration_s.round().cast(pl.Int64), interval_s.round().cast(pl.Int64)).row(0)


def _format_zone(deployment: Deployment, time_s: float) -> str | None:
    zone = deployment.timezone or (UTC if deployment.buoy else None)
    if stated := deployment.pars.get("recording_timezone"):
        zone = None
        with suppress(UpcallError):
            zone = parse_timezone(stated)
    if zone is None:
        return stated
    return datetime.fromtimestamp(time_s, zone).strftime("UTC%z").removesuffix("+0000")


def build_metadata(deployment: Deployment, effort: pl.DataFrame) -> Record:
    """Return the deployment's own values, over those that follow from its effort."""
    start_s, end_s = _get_span(effort)
    given = parse_values(deployment.pars)
    site_code = given.get("site_code") or format_code(deployment.site)
    organization = given.get("deployment_organization_code", "")
    duration_s, interval_s = _measure_duty_cycle(effort)
    date = datetime.fromtimestamp(start_s, UTC)
    derived: Record = {
        "deployment_code": format_code(f"{organization}_{date:%Y%m%d}_{site_code}"),
        "site_code": site_code,
        "monitoring_start_datetime": _format_time(start_s),
        "monitoring_end_datetime": _format_time(end_s),
        "deployment_latitude": deployment.latitude and round(deployment.latitude, 6),
        "deployment_longitude": deployment.longitude and round(deployment.longitude, 6),
        "recording_device_depth_m": deployment.depth_m and round(deployment.depth_m, 2),
        "recording_duration_secs": duration_s,
        "recording_interval_secs": interval_s,
        "recording_sample_rate_khz": _convert_to_khz(_get_mode(effort, "rate_hz")),
        "recording_bit_depth": _get_mode(effort, "bit_depth"),
        "recording_n_channels": _get_mode(effort, "channel_count"),
    }
    return derived | given | {"recording_timezone": _format_zone(deployment, start_s)}


def find_species_codes(
    deployment: Deployment, label: str, effort: pl.DataFrame
) -> tuple[str, str] | None:
    """Return the codes of the sound source and the call type, or None if they are not known."""
    for name, source, call in _SPECIES_ENTRY.findall(deployment.pars.get("species_codes", "")):
        if name.casefold() == label.casefold() and (call or source.upper() == "NONE"):
            return source.upper(), call.upper()
    if label != "upcall":
        return _SPECIES_CODES.get(label)
    # All right whales make up-calls, so the position decides the species.
    if (deployment.latitude or 0) < 0 or "southern-right-whale" in effort["species"].unique():
        return "SRWH", "RW_UPCALL"
    west, east = _NORTH_ATLANTIC_LONGITUDES
    return ("RIWH", "RW_UPCALL") if west < (deployment.longitude or 0) < east else None


def build_analysis(metadata: Record, effort: pl.DataFrame, min_confirmed: int) -> Record:
    """Return the values that all rows of one class share, except its species codes."""
    start_s, end_s = _get_span(effort)
    models = " ".join(sorted(filter(None, effort["model"].unique())))
    is_real_time = (effort["buoy"] != "").all()
    rule = f"upcall; calls confirmed by an analyst for a day to be DETECTED: {min_confirmed}"
    protocol = metadata.get("analysis_protocol_reference")
    derived: Record = {
        "analysis_organization_code": metadata.get("deployment_organization_code"),
        "analysis_start_datetime": _format_time(start_s),
        "analysis_end_datetime": _format_time(end_s),
        "analysis_sample_rate_khz": metadata["recording_sample_rate_khz"],
        "analysis_min_frequency_khz": _convert_to_khz(effort["low_hz"].min()) or 0,
        "analysis_max_frequency_khz": _convert_to_khz(effort["high_hz"].max()),
        "analysis_processing_code": "REAL_TIME" if is_real_time else "POST_PROCESSED",
        "analysis_detector_version": f"upcall model {models}" if models else version("upcall"),
    }
    reference = f"{protocol} ({rule})" if protocol else rule
    return derived | metadata | {"analysis_protocol_reference": reference}


def build_days(analysis: Record, effort: pl.DataFrame, rows: pl.DataFrame) -> Iterator[Record]:
    """Yield a record for each day of the analysis, because PARS reads a missing day as absence."""
    start_s, end_s = _get_span(effort)
    columns = rows.select("period", "effort_s", "confirmed_count", "result")
    for day, effort_s, confirmed_count, result in columns.iter_rows():
        from_s, to_s = max(day * DAY_S, start_s), min((day + 1) * DAY_S, end_s)
        if from_s >= to_s:
            continue
        is_present = result in (Result.DETECTED, Result.POSSIBLY_DETECTED)
        submitted = Result.NOT_AVAILABLE if result == Result.UNREVIEWED else result
        yield analysis | {
            "detection_start_datetime": _format_time(from_s),
            "detection_end_datetime": _format_time(to_s),
            "detection_effort_secs": ceil(round(effort_s, 2)),
            "detection_sound_source_code": analysis["analysis_sound_source_codes"],
            "detection_n_validated": confirmed_count if is_present else None,
            "detection_result_code": submitted.upper(),
        }

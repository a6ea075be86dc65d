"""A buoy's position, and its distance from its station."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from math import asin, cos, radians, sin, sqrt
from typing import NamedTuple

from upcall.deployments import Deployment

_EARTH_RADIUS_KM = 6371.0
_MAX_CEP_KM = 10
# An Iridium fix often lies outside its error radius, so drift needs a margin and several fixes.
_ERROR_FACTOR = 2
_IRIDIUM_FIX_COUNT = 3
_STATION_FIX_COUNT = 5
_MOBILE_PLATFORMS = {"DRIFTING_BUOY", "ELECTRIC_GLIDER", "WAVE_GLIDER", "TOWED_ARRAY"}
_GPS_QUERY = """
    SELECT latitude_deg, longitude_deg, 0, received_s
    FROM heartbeats AS h JOIN messages ON messages.id = message_id
    WHERE h.buoy_id = ? AND received_s >= ? AND (latitude_deg OR longitude_deg)
    AND latitude_deg + longitude_deg IS NOT NULL ORDER BY h.sequence LIMIT ?
"""
# Grouping drops the repeats of a post.
_IRIDIUM_QUERY = """
    SELECT latitude_deg, longitude_deg, cep_km, session_s FROM payloads
    WHERE buoy_id = ? AND latitude_deg IS NOT NULL AND session_s >= ? AND cep_km > 0 AND cep_km <= ?
    GROUP BY session_s ORDER BY session_s {} LIMIT ?
"""


class Fix(NamedTuple):
    """`error_km` is Iridium's error radius, and 0 for GPS. `time_s` is by the shore's clock."""

    latitude_deg: float
    longitude_deg: float
    error_km: float = 0
    time_s: float | None = None


@dataclass(frozen=True)
class Position:
    """`station.time_s` is None if the deployments table gave the station."""

    fix: Fix | None = None
    station: Fix | None = None
    drift_km: float | None = None
    is_adrift: bool = False


def measure_distance_km(first: Fix, second: Fix) -> float:
    """Return the great-circle distance, by the haversine formula."""
    latitude, other_latitude = radians(first.latitude_deg), radians(second.latitude_deg)
    longitude_difference = radians(second.longitude_deg - first.longitude_deg)
    haversine = sin((other_latitude - latitude) / 2) ** 2
    haversine += cos(latitude) * cos(other_latitude) * sin(longitude_difference / 2) ** 2
    return 2 * _EARTH_RADIUS_KM * asin(min(sqrt(haversine), 1))


def read_position(
    connection: sqlite3.Connection,
    buoy_id: int,
    heartbeat: sqlite3.Row | None,
    deployment: Deployment,
    watch_radius_km: float,
) -> Position:
    """Use the GPS fix of `heartbeat`, the buoy's latest, or else the latest Iridium fixes."""

    def read_iridium_fixes(order: str, count: int) -> list[Fix]:
        parameters = buoy_id, deployment.start_s, _MAX_CEP_KM, count
        return [Fix(*row) for row in connection.execute(_IRIDIUM_QUERY.format(order), parameters)]

    gps_fix = _get_gps_fix(heartbeat, deployment.start_s)
    fixes = [gps_fix] if gps_fix else read_iridium_fixes("DESC", _IRIDIUM_FIX_COUNT)
    station = None
    if deployment.latitude is not None and deployment.longitude is not None:
        station = Fix(deployment.latitude, deployment.longitude)
    elif gps_fix:
        parameters = buoy_id, deployment.start_s, _IRIDIUM_FIX_COUNT
        station = _find_medoid([Fix(*row) for row in connection.execute(_GPS_QUERY, parameters)])
    elif len(fixes) == _IRIDIUM_FIX_COUNT:
        station = _find_medoid(read_iridium_fixes("ASC", _STATION_FIX_COUNT))
    platform = deployment.pars.get("deployment_platform_type_code", "").upper()
    if not fixes or not station or platform in _MOBILE_PLATFORMS or not deployment.is_deployed:
        return Position(fixes[0] if fixes else None)
    is_adrift = (bool(gps_fix) or len(fixes) == _IRIDIUM_FIX_COUNT) and all(
        measure_distance_km(fix, station)
        > watch_radius_km + _ERROR_FACTOR * fix.error_km + station.error_km
        for fix in fixes
    )
    return Position(fixes[0], station, measure_distance_km(fixes[0], station), is_adrift)


def _get_gps_fix(heartbeat: sqlite3.Row | None, start_s: float) -> Fix | None:
    """A receiver with no fix may report zero for both coordinates."""
    if not heartbeat or heartbeat["received_s"] < start_s:
        return None
    coordinates = heartbeat["latitude_deg"], heartbeat["longitude_deg"]
    if None in coordinates or not any(coordinates):
        return None
    return Fix(*coordinates, 0, heartbeat["received_s"])


def _find_medoid(fixes: Sequence[Fix]) -> Fix:
    """Unlike a mean, the medoid ignores an outlier and works across the antimeridian."""
    return min(fixes, key=lambda fix: round(sum(measure_distance_km(fix, f) for f in fixes), 6))

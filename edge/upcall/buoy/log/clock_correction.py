"""Correct the times of logged rows after a clock step."""

import sqlite3

from upcall.buoy.log.records import Timestamp

TOLERANCE_S = 0.05
# A trusted time is wrong if it disagrees with a later fix by more than drift can explain.
_MAX_DISAGREEMENT_S = 60
_MAX_DRIFT = 0.001


def needs_correction(at: Timestamp, now: Timestamp) -> bool:
    """Return whether `correct_times` would move a row of this boot that has the time `at`."""
    error_s = abs(at.utc_s - at.uptime_s - (now.utc_s - now.uptime_s))
    if at.trusted:
        limit_s = _MAX_DISAGREEMENT_S + _MAX_DRIFT * abs(now.uptime_s - at.uptime_s)
        return now.trusted and error_s > limit_s
    return now.trusted or error_s > TOLERANCE_S


def correct_times(connection: sqlite3.Connection, now: Timestamp, boot_id: str) -> None:
    """Move this boot's rows onto the clock of `now`, and distrust other boots' future rows."""
    parameters = {
        "offset_s": now.utc_s - now.uptime_s,
        "now_utc_s": now.utc_s,
        "now_uptime_s": now.uptime_s,
        "is_trusted": now.trusted,
        "boot_id": boot_id,
    }
    error_s = "abs(utc_s - uptime_s - :offset_s)"
    limit_s = f"{_MAX_DISAGREEMENT_S} + {_MAX_DRIFT} * abs(:now_uptime_s - uptime_s)"
    live_runs = "SELECT id FROM runs WHERE NOT replay AND boot_id"
    new_checksum = "checksum - number_checksum(utc_s) + number_checksum(uptime_s + :offset_s)"
    for table in ("detections", "effort", "health"):
        connection.execute(
            f"""
            UPDATE {table} SET utc_s = uptime_s + :offset_s, trusted = :is_trusted
                {f", checksum = {new_checksum}" if table != "health" else ""}
            WHERE run IN ({live_runs} = :boot_id) AND typeof(uptime_s) = 'real' AND iif(
                trusted,
                :is_trusted AND {error_s} > {limit_s},
                :is_trusted OR {error_s} > {TOLERANCE_S}
            )
            """,
            parameters,
        )
        if now.trusted:
            connection.execute(
                f"""
                UPDATE {table} SET trusted = 0 WHERE trusted
                AND utc_s > :now_utc_s + {_MAX_DISAGREEMENT_S} AND run IN ({live_runs} != :boot_id)
                """,
                parameters,
            )

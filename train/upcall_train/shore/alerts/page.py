"""The alerts page, and the warning that other pages show."""

import sqlite3

from flask import Blueprint, render_template

from upcall_train.shore.alerts.database import AlertDatabase, convert_to_alert
from upcall_train.shore.alerts.text import format_line, format_minute

MAX_ALERT_COUNT = 200
_FAILURES_QUERY = """
    SELECT destination, error_message, max(next_attempt_s) AS next_attempt_s,
    (SELECT min(created_s) FROM notifications WHERE destination = :name AND sent_s IS NULL)
    AS since_s
    FROM notifications WHERE destination = :name AND sent_s IS NULL AND error_message IS NOT NULL
    GROUP BY destination
"""
_UNSENT_QUERY = """
    SELECT deliveries.destination, error_message FROM deliveries
    LEFT JOIN notifications ON notifications.id = notification_id
    WHERE alert_id = ? AND sent_s IS NULL
"""
_SENT_COUNT_QUERY = """
    SELECT count(sent_s) FROM deliveries JOIN notifications ON notifications.id = notification_id
    WHERE alert_id = ?
"""


def create_blueprint(database: AlertDatabase) -> Blueprint:
    blueprint = Blueprint("alerts", __name__, template_folder="templates")

    def read_failures() -> list[sqlite3.Row]:
        with database.open_transaction() as connection:
            return [
                row
                for name in database.destinations
                for row in connection.execute(_FAILURES_QUERY, {"name": name})
            ]

    def describe_delivery(connection: sqlite3.Connection, alert_id: int) -> str:
        (sent_count,) = connection.execute(_SENT_COUNT_QUERY, [alert_id]).fetchone()
        parts = [f"sent to {sent_count} destination{'s' * (sent_count > 1)}"] if sent_count else []
        for name, error_message in connection.execute(_UNSENT_QUERY, [alert_id]):
            state = "FAILED for" if error_message else "queued for"
            parts.append(f"{state if name in database.destinations else 'not sent to'} {name}")
        return "; ".join(parts) or "no destination"

    @blueprint.app_context_processor
    def get_template_context() -> dict[str, object]:
        return {"alert_destinations": database.destinations, "read_alert_failures": read_failures}

    @blueprint.get("/alerts")
    def get_page() -> str:
        with database.open_transaction() as connection:
            rows = connection.execute(
                "SELECT * FROM alerts ORDER BY id DESC LIMIT ?", [MAX_ALERT_COUNT]
            ).fetchall()
            alerts = [
                (row, format_line(convert_to_alert(row)), describe_delivery(connection, row["id"]))
                for row in rows
            ]
        return render_template("alerts/page.html", alerts=alerts, format_minute=format_minute)

    return blueprint

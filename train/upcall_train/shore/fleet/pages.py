"""The pages of the fleet, of a buoy and of a detection, and the command forms."""

import sqlite3
import time

from flask import Blueprint, Response, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from upcall.errors import UpcallError
from upcall_bridge.shore.database import commands
from upcall_bridge.shore.database.buoys import get_address
from upcall_bridge.shore.database.media import find_clip, find_evidence
from upcall_bridge.wire.evidence_image import render_evidence_svg
from upcall_train.results import Verdict
from upcall_train.results.shore_queries import BUOYS_QUERY
from upcall_train.shore.access import get_login_name
from upcall_train.shore.fleet import formatting, presence_cells
from upcall_train.shore.fleet.config import FleetConfig, load_fleet_config
from upcall_train.shore.fleet.presence import compute_daily_presence, list_recent_days
from upcall_train.shore.fleet.review import FleetViewModel, build_review_url, register_review
from upcall_train.shore.fleet.status import read_status, read_statuses
from upcall_train.shore.service import ShoreService

_MAX_LISTED_ROWS = 20
_ID = "int(max=9223372036854775807)"
_DETECTIONS_QUERY = """
    SELECT * FROM detections WHERE buoy_id = ? AND NOT is_duplicate ORDER BY id DESC LIMIT ?
"""
_DETECTION_QUERY = """
    SELECT * FROM detections WHERE buoy_id = ?1 AND label = ?2 AND channel = ?3
    AND start_s = ?4 AND NOT is_duplicate
"""
_COMMANDS_QUERY = "SELECT * FROM commands WHERE buoy_id = ? ORDER BY id DESC LIMIT ?"
_CLASSES_QUERY = "SELECT * FROM class_statuses WHERE heartbeat_id = ? ORDER BY label"


def register_fleet(service: ShoreService) -> None:
    config = load_fleet_config(service.directory, service.settings)
    pages = Blueprint(
        "fleet", __name__, static_folder="static", static_url_path="/fleet",
        template_folder="templates",
    )  # fmt: skip
    for function in (formatting.format_duration, formatting.format_time, formatting.format_fix):
        pages.add_app_template_filter(function)
    service.app.jinja_env.globals.update(
        build_review_url=build_review_url,
        render_cells=presence_cells.render_cells,
        STYLE_NAMES=presence_cells.STYLE_NAMES,
        VERDICTS=list(Verdict),
    )
    view_model = register_review(service, config)
    _add_status_routes(pages, service, config, view_model)
    _add_detection_routes(pages, service, view_model)
    _add_command_routes(pages, service)
    service.app.register_blueprint(pages)


def _find_buoy(connection: sqlite3.Connection, column: str, value: object) -> sqlite3.Row:
    row: sqlite3.Row | None = connection.execute(
        f"{BUOYS_QUERY} WHERE {column} = ?", [value]
    ).fetchone()
    return row or abort(404, "There is no such buoy.")


def _get_media_key(detection: sqlite3.Row) -> tuple[int, str, int, float]:
    return detection["buoy_id"], detection["label"], detection["channel"], detection["start_s"]


def _describe_media(connection: sqlite3.Connection, detection: sqlite3.Row) -> list[str]:
    key = _get_media_key(detection)
    media = {"evidence": find_evidence(connection, *key), "clip": find_clip(connection, *key)}
    return [name for name, content in media.items() if content]


def _add_status_routes(
    pages: Blueprint, service: ShoreService, config: FleetConfig, view_model: FleetViewModel
) -> None:
    @pages.get("/")
    def show_fleet() -> str:
        days = list_recent_days(now_s := time.time())
        with service.store.read() as connection:
            statuses = read_statuses(connection, config, now_s)
        rows = compute_daily_presence(service.directory, config, None, days[0], days[-1])
        sites = presence_cells.arrange_recent_days(rows, days)
        cells = (cell for labels in sites.values() for row in labels.values() for cell in row)
        return render_template(
            "fleet/fleet.html",
            statuses=statuses,
            sites=sites,
            attention_count=sum(bool(status.list_problems()) for status in statuses),
            review_count=sum(cell.needs_review for cell in cells),
            day_count=len(days),
            now_s=now_s,
        )

    @pages.get(f"/buoys/<{_ID}:buoy_id>")
    def show_buoy(buoy_id: int) -> str:
        now_s, limits = time.time(), (buoy_id, _MAX_LISTED_ROWS)
        with service.store.read() as connection:
            status = read_status(connection, _find_buoy(connection, "id", buoy_id), config, now_s)
            heartbeat_id = status.heartbeat["id"] if status.heartbeat else None
            classes = connection.execute(_CLASSES_QUERY, [heartbeat_id]).fetchall()
            command_rows = connection.execute(_COMMANDS_QUERY, limits).fetchall()
            detections = connection.execute(_DETECTIONS_QUERY, limits).fetchall()
            media = [_describe_media(connection, detection) for detection in detections]
        return render_template(
            "fleet/buoy.html",
            status=status,
            classes=classes,
            commands=command_rows,
            status_command=formatting.format_command(status.address, "status"),
            detections=list(
                zip(view_model.describe_rows(status.name, detections), media, strict=True)
            ),
            calendars=presence_cells.arrange_months(
                compute_daily_presence(service.directory, config, [buoy_id])
            ),
            now_s=now_s,
        )


def _add_detection_routes(
    pages: Blueprint, service: ShoreService, view_model: FleetViewModel
) -> None:
    def find_detection(connection: sqlite3.Connection) -> tuple[sqlite3.Row, sqlite3.Row]:
        """Return the buoy and the detection that the query string names."""
        query = request.args
        buoy = _find_buoy(connection, "display_name", query["buoy"])
        key = query["label"], query.get("channel", type=float), query.get("start_s", type=float)
        row = connection.execute(_DETECTION_QUERY, [buoy["id"], *key]).fetchone()
        return buoy, row or abort(404, "There is no such detection.")

    @pages.get("/detection")
    def show_detection() -> str:
        with service.store.read() as connection:
            buoy, detection = find_detection(connection)
            media = _describe_media(connection, detection)
        return render_template(
            "fleet/detection.html",
            buoy=buoy,
            detection=view_model.describe_rows(buoy["display_name"], [detection])[0],
            media=media,
            command=formatting.format_evidence_command(get_address(buoy), detection),
        )

    @pages.get("/evidence.svg")
    def show_evidence() -> Response:
        with service.store.read() as connection:
            evidence = find_evidence(connection, *_get_media_key(find_detection(connection)[1]))
        return Response(render_evidence_svg(evidence or abort(404)), mimetype="image/svg+xml")


def _add_command_routes(pages: Blueprint, service: ShoreService) -> None:
    def redirect_to_buoy(command_id: int) -> ResponseReturnValue:
        with service.store.read() as connection:
            query = "SELECT buoy_id FROM commands WHERE id = ?"
            (buoy_id,) = connection.execute(query, [command_id]).fetchone()
        return redirect(url_for(".show_buoy", buoy_id=buoy_id, _anchor="commands"), 303)

    @pages.post("/commands")
    def queue_command() -> ResponseReturnValue:
        text = request.form.get("command", "")
        try:
            data = commands.parse_command_hex(text)
            command_id = commands.queue_command(service.store, data, get_login_name())
        except UpcallError as error:
            return render_template("fleet/refusal.html", error=error, text=text), 400
        service.wake_workers()
        return redirect_to_buoy(command_id)

    @pages.post(f"/commands/<{_ID}:command_id>/cancel")
    def cancel_command(command_id: int) -> ResponseReturnValue:
        try:
            commands.cancel_command(service.store, command_id)
        except UpcallError as error:
            return render_template("fleet/refusal.html", error=error), 409
        return redirect_to_buoy(command_id)

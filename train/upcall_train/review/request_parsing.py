"""Validate the current request's parameters. Each function aborts with status 400."""

from typing import Any

from flask import abort, request

from upcall_train.results.verdict_store import Box
from upcall_train.review.change_log import Editor
from upcall_train.review.day_calendar import parse_day
from upcall_train.review.detection_index import Scope
from upcall_train.review.display import MAX_ZOOM
from upcall_train.review.session import ReviewSession

_MAX_IDS_PER_REQUEST = 1000
_MAX_TIME_S = 1e12
_MAX_BOX_VALUE = 1e6


def validate_indices(indices: Any, review: ReviewSession) -> list[int]:
    if not (isinstance(indices, list) and len(indices) <= _MAX_IDS_PER_REQUEST):
        abort(400, f"ids must be a list of at most {_MAX_IDS_PER_REQUEST} items")
    if not all(type(index) is int and 0 <= index < len(review.table) for index in indices):
        abort(400, f"ids must be integers in [0, {len(review.table)})")
    return indices


def parse_number(name: str, minimum: float, maximum: float, default: float | None = None) -> float:
    value = request.args.get(name, type=float) if name in request.args else default
    if value is None or not minimum <= value <= maximum:
        abort(400, f"{name} must be from {minimum} to {maximum}")
    return value


def parse_zoom() -> float:
    return parse_number("zoom", 1, MAX_ZOOM)


def parse_revision() -> int:
    return int(parse_number("since", 0, 2**53, default=0))


def parse_time(name: str) -> float:
    return parse_number(name, -_MAX_TIME_S, _MAX_TIME_S)


def parse_time_range() -> tuple[float, float] | None:
    if "start_s" not in request.args:
        return None
    if (start_s := parse_time("start_s")) >= (end_s := parse_time("end_s")):
        abort(400, f"start_s must be below end_s, got {start_s} and {end_s}")
    return start_s, end_s


def parse_scope() -> Scope:
    day = request.args.get("day", type=parse_day)
    if day is None and "day" in request.args:
        abort(400, "day must have the form 2024-03-01")
    return Scope(request.args.get("label"), request.args.get("site"), day)


def parse_field[T](name: str, expected_type: type[T]) -> T | None:
    """Return a field of the JSON body, or None if it is absent or null."""
    if not isinstance(body := request.get_json(), dict):
        abort(400, "The body must be a JSON object")
    if (value := body.get(name)) is None or isinstance(value, expected_type):
        return value
    abort(400, f"{name} must be of type {expected_type.__name__}")


def parse_box() -> Box | None:
    if (values := parse_field("box", list)) is None:
        return None
    if len(values) != len(Box._fields) or not all(
        isinstance(value, int | float) and abs(value) <= _MAX_BOX_VALUE for value in values
    ):
        abort(400, f"box must be the numbers {', '.join(Box._fields)}")
    return Box(*map(float, values))


def parse_editor(authenticated_name: str | None) -> Editor:
    return Editor(
        analyst=authenticated_name or parse_field("analyst", str) or "",
        is_authenticated=authenticated_name is not None,
        page=parse_field("page", str) or "",
        revision=parse_field("revision", int),
    )

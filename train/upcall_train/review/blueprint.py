"""The review page and its API, as a Flask blueprint for any URL prefix."""

import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

from flask import Blueprint, Response, abort, request
from werkzeug.exceptions import HTTPException

from upcall.errors import AudioError, UpcallError
from upcall_train.results import Verdict
from upcall_train.review import media
from upcall_train.review import request_parsing as parsing
from upcall_train.review.change_log import Editor
from upcall_train.review.session import VERDICT_CODES
from upcall_train.review.view_model import ORDERS, DetectionViewModel

_MAX_REQUEST_BYTES = 100_000
_RENDER_THREAD_COUNT = 2
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_blueprint(
    view_model: DetectionViewModel,
    get_analyst: Callable[[], str] | None = None,
    name: str = "review",
) -> Blueprint:
    """Return a blueprint whose page is the endpoint `NAME.get_page`.

    The application must check the host name and any login. `get_analyst` is called within each
    request, and replaces the name that the page sends.
    """
    page = Blueprint(name, __name__, static_folder="static")
    review = view_model.review
    # Indices can change on restart, so a per-run prefix rejects requests from stale pages.
    api_path = f"api/{secrets.token_hex(8)}"
    api = Blueprint("api", __name__)
    _add_query_routes(api, view_model)
    _add_change_routes(api, view_model, get_analyst)
    _add_media_routes(api, view_model)
    page.register_blueprint(api, url_prefix=f"/{api_path}")

    @page.before_request
    def reject_cross_origin() -> None:
        request.max_content_length = _MAX_REQUEST_BYTES
        origin = request.headers.get("Origin")
        is_cross_site = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        is_page = str(request.endpoint).endswith(".get_page")
        is_navigation = is_page and request.headers.get("Sec-Fetch-Mode") == "navigate"
        # The scheme is not compared, because a proxy may terminate TLS.
        if (origin and urlsplit(origin).netloc != request.host) or (
            is_cross_site and not is_navigation
        ):
            abort(403, "Cross-origin requests are not allowed")

    @page.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @page.errorhandler(UpcallError)
    @page.errorhandler(OSError)
    @page.errorhandler(HTTPException)
    def format_error(error: Exception) -> tuple[dict[str, object], int]:
        if isinstance(error, HTTPException):
            return {"error": error.description}, error.code or 500
        return {"error": str(error)}, 422 if isinstance(error, AudioError) else 409

    @page.get("/")
    def get_page() -> Response:
        return page.send_static_file("index.html")

    @page.get("/review")
    def get_summary() -> dict[str, Any]:
        review.refresh_source()
        return view_model.describe_summary() | {
            "api": api_path,
            "name": review.source.name,
            "output_directory": review.output_directory.name,
            "default_order": view_model.options.default_order,
            "analyst": get_analyst() if get_analyst else view_model.options.analyst,
            "is_authenticated": bool(get_analyst),
            "unmatched_count": review.unmatched_count,
        }

    return page


def _add_query_routes(api: Blueprint, view_model: DetectionViewModel) -> None:
    review = view_model.review

    @api.get("/order")
    def get_order() -> Response:
        if (by := request.args.get("by")) not in ORDERS:
            abort(400, f"by must be one of {', '.join(ORDERS)}")
        indices = view_model.sort_indices(by, parsing.parse_scope())
        return Response(indices.astype("<u4").tobytes(), mimetype="application/octet-stream")

    @api.get("/verdicts")
    def get_verdicts() -> Response:
        return Response(review.codes.tobytes(), mimetype="application/octet-stream")

    @api.get("/changes")
    def get_changes() -> dict[str, Any]:
        review.refresh_source()
        return view_model.describe_update(parsing.parse_revision())

    @api.get("/detections")
    def get_detections() -> list[dict[str, Any]]:
        indices = parsing.validate_indices(request.args.getlist("id", int), review)
        return view_model.describe_detections(indices)

    @api.get("/neighbours/<int:index>")
    def get_neighbours(index: int) -> list[dict[str, Any]]:
        parsing.validate_indices([index], review)
        return view_model.describe_neighbours(index, parsing.parse_zoom())

    @api.get("/nearest")
    def get_nearest() -> dict[str, Any]:
        code = VERDICT_CODES.get(request.args.get("show", ""))
        axis_s = parsing.parse_time("axis_s")
        return {"id": view_model.find_nearest(axis_s, parsing.parse_scope(), code)}

    @api.get("/days")
    def get_days() -> dict[str, Any]:
        return view_model.describe_days()

    @api.get("/timeline")
    def get_timeline() -> dict[str, Any]:
        return view_model.describe_timeline(parsing.parse_scope(), parsing.parse_time_range())


def _add_change_routes(
    api: Blueprint, view_model: DetectionViewModel, get_analyst: Callable[[], str] | None
) -> None:
    review = view_model.review

    def parse_editor() -> Editor:
        return parsing.parse_editor(get_analyst() if get_analyst else None)

    @api.post("/verdicts")
    def post_verdicts() -> dict[str, Any]:
        indices = parsing.validate_indices(parsing.parse_field("ids", list), review)
        if (verdict := parsing.parse_field("verdict", str)) not in list(Verdict):
            abort(400, f"verdict must be one of {', '.join(Verdict)}")
        revision = parsing.parse_revision()
        review.set_verdict(
            indices,
            Verdict(str(verdict)),
            parsing.parse_field("label", str),
            comment=parsing.parse_field("comment", str),
            box=parsing.parse_box(),
            editor=parse_editor(),
        )
        return view_model.describe_update(revision) | {"ids": indices}

    @api.post("/calls")
    def post_call() -> dict[str, Any]:
        indices = parsing.validate_indices(parsing.parse_field("ids", list), review)
        box, label = parsing.parse_box(), parsing.parse_field("label", str)
        if len(indices) != 1 or box is None or label is None:
            abort(400, "The body must contain one id, a box and a label")
        revision = parsing.parse_revision()
        index = review.add_call(indices[0], box, label, parse_editor())
        return view_model.describe_update(revision) | {"ids": [index]}

    @api.post("/undo")
    def post_undo() -> dict[str, Any]:
        revision = parsing.parse_revision()
        indices = review.undo(parse_editor())
        return view_model.describe_update(revision) | {"ids": indices}


def _add_media_routes(api: Blueprint, view_model: DetectionViewModel) -> None:
    review = view_model.review

    # Each thread that computes a spectrogram retains tens of megabytes in its allocator's arena.
    pool = ThreadPoolExecutor(_RENDER_THREAD_COUNT)

    def parse_view(index: int) -> media.View:
        parsing.validate_indices([index], review)
        band = parsing.parse_number("band", 1 / 4, 16, default=1)
        return view_model.get_view(index, parsing.parse_zoom(), band)

    @api.get("/spectrogram/<int:index>")
    def get_spectrogram(index: int) -> Response:
        view, detection = parse_view(index), review.get_detection(index)
        columns = int(parsing.parse_number("columns", 16, 2560))
        rows = int(parsing.parse_number("rows", 16, 640, default=160))
        try:
            excerpt = review.source.read_excerpt(detection, view.start_s, view.end_s)
            thumbnail = pool.submit(media.compute_thumbnail, excerpt, view, columns, rows).result()
        except AudioError:
            if not (precomputed := review.source.read_thumbnail(detection)):
                raise
            thumbnail = precomputed
        png = media.render_spectrogram(thumbnail, view, columns, rows)
        # A live source may receive a clip later.
        cache_control = f"private, max-age={10 if review.source.is_live else 3600}"
        return Response(png, mimetype="image/png", headers={"Cache-Control": cache_control})

    @api.get("/audio/<int:index>")
    def get_audio(index: int) -> Response:
        view, detection = parse_view(index), review.get_detection(index)
        speed = parsing.parse_number("speed", 1 / 16, 32)
        audio = review.source.read_excerpt(detection, view.start_s, view.end_s)
        low_hz = detection.event.low_hz
        low_hz = low_hz if 0 < low_hz < view.top_hz else view.top_hz / 100
        wav = media.render_audio(audio, low_hz, view.top_hz, speed)
        return Response(wav, mimetype="audio/wav", headers={"Start-Seconds": str(audio.start_s)})

"""Logins, protection against cross-site requests, and security headers."""

import hmac
import re
from datetime import timedelta

from flask import Flask, abort, g, redirect, render_template, request, session, url_for
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from werkzeug import Response

from upcall_train.shore import credentials
from upcall_train.shore.rate_limit import RateLimit
from upcall_train.shore.service import ShoreService

INGEST_ENDPOINT = "ingest"
MAX_FAILURES = 10
_PUBLIC_ENDPOINTS = ("log_in", "static")
_LOCAL_PATH = re.compile(r"/(?!/)[\w/.~%@=&?+:,-]*", re.ASCII)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def get_login_name() -> str:
    """Return the name of the current request's user."""
    return str(g.login_name)


class _SessionInterface(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: Flask) -> bool:
        return request.is_secure


def register_access(service: ShoreService) -> None:
    app, logins = service.app, credentials.Logins(service.directory)
    failures = RateLimit(MAX_FAILURES, "failed logins")
    logins.create_first_login()
    cookie_key = credentials.load_secret(service.directory / credentials.COOKIE_KEY_NAME)
    app.secret_key, app.session_interface = cookie_key, _SessionInterface()
    app.config.update(
        SESSION_COOKIE_NAME="upcall_session",
        SESSION_COOKIE_SAMESITE="Lax",  # Strict would drop the login on a link in an alert.
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=timedelta(days=30),
    )
    app.after_request(_add_security_headers)

    def sign_hash(password_hash: str) -> str:
        """The cookie holds this, so that a new password ends the login's sessions."""
        return hmac.new(cookie_key.encode(), password_hash.encode(), "sha256").hexdigest()

    @app.before_request
    def require_login() -> ResponseReturnValue | None:
        if request.endpoint == INGEST_ENDPOINT:
            return None
        _reject_cross_site_change()
        password_hash = logins.read_hashes().get(session.get("name", ""))
        if password_hash and credentials.compare_secrets(
            session["proof"], sign_hash(password_hash)
        ):
            g.login_name = session["name"]
        elif request.endpoint not in _PUBLIC_ENDPOINTS and not request.routing_exception:
            if request.method != "GET" or "text/html" not in request.headers.get("Accept", ""):
                return {"error": "Log in again: reload the page"}, 401
            return redirect(url_for("log_in", next=request.full_path.removesuffix("?")))
        return None

    @app.route("/login", methods=["GET", "POST"])
    def log_in() -> ResponseReturnValue:
        if request.method != "POST":
            return render_template("login.html")
        failures.check_client(client := str(request.remote_addr))
        name = request.form.get("name", "").strip()
        password_hash = credentials.hash_password(request.form.get("password", "").strip())
        if not credentials.compare_secrets(password_hash, logins.read_hashes().get(name, "-" * 64)):
            failures.count_request(client)
            return render_template("login.html", is_rejected=True), 401
        session.clear()
        session.update(name=name, proof=sign_hash(password_hash))
        session.permanent = True
        next_path = request.args.get("next", "")
        return redirect(next_path if _LOCAL_PATH.fullmatch(next_path) else "/", 303)

    @app.post("/logout")
    def log_out() -> ResponseReturnValue:
        session.clear()
        return redirect(url_for("log_in"), 303)


def _reject_cross_site_change() -> None:
    """Browsers send Sec-Fetch-Site or Origin with each POST, and pages cannot forge them."""
    if request.method in ("GET", "HEAD", "OPTIONS"):
        return
    origin = request.headers.get("Origin")
    if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin") or (
        origin and origin.partition("://")[2] != request.host
    ):
        abort(403, "Cross-origin requests are not allowed")


def _add_security_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    if request.is_secure:
        response.headers["Strict-Transport-Security"] = "max-age=31536000"
    return response

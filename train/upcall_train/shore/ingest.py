"""POST /ingest/TOKEN, the providers' webhook."""

import logging
import sqlite3

from flask import abort, request

from upcall_bridge.errors import MessageError
from upcall_bridge.shore.payload import Payload, Source
from upcall_bridge.shore.provider_posts import parse_post
from upcall_train.shore.access import INGEST_ENDPOINT, MAX_FAILURES
from upcall_train.shore.credentials import TOKEN_NAME, compare_secrets, load_secret
from upcall_train.shore.rate_limit import RateLimit
from upcall_train.shore.service import ShoreService

logger = logging.getLogger(__name__)

MAX_POSTS = 6000


class _TokenFilter(logging.Filter):
    """Flask and Waitress log the path of a request that fails."""

    def __init__(self, token: str) -> None:
        super().__init__()
        self._token = token

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = record.getMessage().replace(self._token, "TOKEN"), ()
        return True


def register_ingest(service: ShoreService) -> None:
    expected_token = load_secret(service.directory / TOKEN_NAME)
    failures, posts = RateLimit(MAX_FAILURES, "wrong tokens"), RateLimit(MAX_POSTS, "posts")
    token_filter = _TokenFilter(expected_token)
    for path_logger in (service.app.logger, logging.getLogger("waitress")):
        path_logger.addFilter(token_filter)
        service.exit_stack.callback(path_logger.removeFilter, token_filter)

    @service.app.post("/ingest/<token>", endpoint=INGEST_ENDPOINT, strict_slashes=False)
    def receive_post(token: str) -> tuple[str, dict[str, str]]:
        is_authorized = compare_secrets(token, expected_token)
        # Wrong tokens have their own limit, so that they cannot lock out the provider.
        limit = posts if is_authorized else failures
        limit.check_client(client := str(request.remote_addr))
        limit.count_request(client)
        if not is_authorized:
            abort(403, "The ingest token is wrong.")
        body = request.get_data()
        try:
            payload = parse_post(body.decode("utf-8-sig", errors="replace"))
        except MessageError as error:
            logger.warning("A post is kept unparsed: %s", error)
            payload = Payload(body, Source.UNKNOWN)
        try:
            service.receive_payload(payload)
        except sqlite3.Error as error:
            logger.error("A post was refused, because it could not be stored: %s", error)
            abort(503, "The payload could not be stored: retry later.")
        return "OK\n", {"Content-Type": "text/plain"}

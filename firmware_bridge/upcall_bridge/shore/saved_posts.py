"""Extract payloads from saved webhook posts and from e-mails."""

import json
import re
from collections.abc import Callable, Iterator
from email import message_from_string, policy
from functools import partial

from upcall_bridge.errors import MessageError
from upcall_bridge.shore.payload import Payload, PayloadResult
from upcall_bridge.shore.provider_posts import parse_post, parse_post_fields

_MIME_HEADER = re.compile(r"^(?:MIME-Version:|Content-Type: *multipart/)", re.I | re.M)
_JSON_FIELD = re.compile(r'"(?:imei|momsn|sbd|thingId)"\s*:')
_FORM_FIELD = re.compile(r"(?:^|&)(?:imei|momsn|data)=", re.M)
_ATTACHMENT_SUFFIXES = (".sbd", ".bin")
_MAX_HEADER_LENGTH = 100_000
_MAX_SYNTAX_ERRORS = 100


def select_parser(text: str) -> Callable[[str, str], Iterator[PayloadResult]] | None:
    """Return a function of a location and `text`, or None if `text` is no post or e-mail."""
    head = text[:_MAX_HEADER_LENGTH]
    if _MIME_HEADER.search(head):
        return _parse_email
    if _JSON_FIELD.search(head):
        return _parse_json_posts
    return _parse_form_posts if _FORM_FIELD.search(head) else None


def _parse_email(location: str, text: str) -> Iterator[PayloadResult]:
    attachments = [
        part.get_payload(decode=True)
        for part in message_from_string(text.lstrip(), policy=policy.default).walk()
        if (part.get_filename() or "").lower().endswith(_ATTACHMENT_SUFFIXES)
    ]
    if not attachments and "MOMSN" not in text:  # The notice of a mailbox check has none.
        yield PayloadResult(location, error_message="the e-mail has no .sbd or .bin attachment")
    for data in attachments:
        if data and isinstance(data, bytes):
            yield PayloadResult(location, data)


def _parse_json_posts(location: str, text: str) -> Iterator[PayloadResult]:
    """Accept one object, an array of them, or one on each line."""
    decoder, index, post_count, error_count = json.JSONDecoder(), 0, 0, 0
    while (index := text.find("{", index)) >= 0:
        post_count += 1
        post_location = f"{location}, post {post_count}"
        try:
            fields, index = decoder.raw_decode(text, index)
        except (ValueError, RecursionError) as error:
            error_count += 1
            index = text.find("\n{", index) if error_count < _MAX_SYNTAX_ERRORS else -1
            consequence = "" if index >= 0 else ". Nothing after it is read"
            yield PayloadResult(post_location, error_message=f"invalid JSON: {error}{consequence}")
            if index < 0:
                return
        else:
            yield from _extract_payload(post_location, partial(parse_post_fields, fields))


def _parse_form_posts(location: str, text: str) -> Iterator[PayloadResult]:
    for line_number, line in enumerate(text.splitlines(), 1):
        if _FORM_FIELD.search(line.strip()):
            yield from _extract_payload(
                f"{location}, line {line_number}", partial(parse_post, line)
            )


def _extract_payload(location: str, parse: Callable[[], Payload]) -> Iterator[PayloadResult]:
    try:
        if data := parse().data:
            yield PayloadResult(location, data)
    except MessageError as error:
        yield PayloadResult(location, error_message=str(error))

import json
from email.message import EmailMessage
from urllib.parse import urlencode

import pytest

from tests.support.messages import FLOOD, NOON_S, ONE_CALL
from tests.support.shore import IMEI, make_cloudloop_post, make_rock7_post
from upcall_bridge.errors import MessageError
from upcall_bridge.shore.message_store import decode_messages
from upcall_bridge.shore.payload import Payload
from upcall_bridge.shore.provider_posts import parse_post
from upcall_bridge.wire.messages import encode_message

FIRST, SECOND = encode_message(ONE_CALL), encode_message(FLOOD)
ROCK7_POSTS = [make_rock7_post(data) for data in (FIRST, b"", SECOND)]


def make_email(*attachments):
    email = EmailMessage()
    email["Subject"] = "Message 7 from RockBLOCK"
    email.set_content(f"IMEI: {IMEI}\nMOMSN: 7\n")
    for index, data in enumerate(attachments):
        email.add_attachment(data, "application", "octet-stream", filename=f"{IMEI}-{index}.bin")
    return email.as_string()


@pytest.mark.parametrize(
    ("body", "source", "thing"),
    [
        (urlencode(make_rock7_post(FIRST)), "rock7", ""),
        (json.dumps(make_rock7_post(FIRST, momsn=7, iridium_cep=8.0, JWT="a.b.c")), "rock7", ""),
        (json.dumps(make_cloudloop_post(FIRST)), "cloudloop", "thing-1"),
    ],
)
def test_each_provider_gives_the_same_payload(body, source, thing):
    assert parse_post(body) == Payload(
        FIRST, source, IMEI, thing, 7, NOON_S + 30, 42.3867, -70.2938, 8
    )


@pytest.mark.parametrize("length", range(4))
def test_base64_needs_no_padding(length):
    data = b"\xfb\xff\xfe"[:length]
    assert parse_post(json.dumps(make_cloudloop_post(data))).data == data


@pytest.mark.parametrize("value", ["", "nan", "1e999", None, [], {}, 10**400, "\ud800"], ids=type)
def test_invalid_metadata_is_omitted(value):
    names = "momsn", "transmit_time", "iridium_latitude"
    payload = parse_post(json.dumps(make_rock7_post(FIRST, **dict.fromkeys(names, value))))
    assert payload == Payload(FIRST, "rock7", IMEI)


@pytest.mark.parametrize("body", ["", "{", '{"data": 1}', "data=abc", '{"message": [1]}', "a=b"])
def test_post_without_a_payload_is_rejected(body):
    with pytest.raises(MessageError):
        parse_post(body)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        pytest.param("\r\n".join(map(urlencode, ROCK7_POSTS)), id="form"),
        pytest.param("\n\n".join(map(json.dumps, ROCK7_POSTS)), id="json-lines"),
        pytest.param("Posts\n" + json.dumps(ROCK7_POSTS, indent=2), id="json-array"),
        pytest.param(json.dumps([*map(make_cloudloop_post, (FIRST, SECOND))]), id="cloudloop"),
        pytest.param(make_email(FIRST, SECOND), id="email"),
    ],
)
def test_saved_file_is_read_whatever_its_name(tmp_path, text, encoding):
    (tmp_path / "saved.txt").write_text(text, encoding)
    store = decode_messages([tmp_path / "saved.txt"])
    assert (list(store.messages), store.errors) == ([FIRST, SECOND], [])


def test_truncated_post_is_reported_and_the_rest_is_read(tmp_path):
    first, _, second = map(json.dumps, ROCK7_POSTS)
    (tmp_path / "posts.jsonl").write_text(f"{first[:-20]}\n{second}\n")
    store = decode_messages([tmp_path])
    assert list(store.messages) == [SECOND]
    assert "post 1: invalid JSON" in store.errors[0]


def test_directory_has_attachments_and_unrelated_files(tmp_path):
    (tmp_path / "first.BIN").write_bytes(FIRST)
    (tmp_path / "second.eml").write_text(make_email(SECOND))
    (tmp_path / "mailbox-check.eml").write_text(make_email())
    (tmp_path / "settings.json").write_text('{"theme": "dark"}')
    store = decode_messages([tmp_path])
    assert (list(store.messages), store.errors) == ([FIRST, SECOND], [])

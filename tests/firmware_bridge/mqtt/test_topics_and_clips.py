import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.messages import ADDRESS, NOON_S, make_event
from upcall_bridge.errors import MessageError
from upcall_bridge.mqtt.clip_payload import AudioClip, decode_clip, encode_clip
from upcall_bridge.mqtt.topics import TopicKind, build_topic, parse_topic
from upcall_bridge.wire.records import Address

CLIP = AudioClip(ADDRESS, make_event(), NOON_S - 1.25, b"fLaC audio")


@given(name=st.text(min_size=1), kind=st.sampled_from(TopicKind))
@example(name="$a/+/#%2F", kind=TopicKind.MESSAGE)
def test_any_name_is_one_topic_level(name, kind):
    topic = build_topic(Address(name, 7), kind)
    assert topic.count("/") == 3
    assert not set(topic) & set("+#$\0")
    assert parse_topic(topic) == (Address(name, 7), kind)


@pytest.mark.parametrize("topic", ["", "upcall/%6Eorth/000007/clip", "upcall/north/7/clip"])
def test_topic_with_other_spelling_is_refused(topic):
    with pytest.raises(MessageError, match="topic must be"):
        parse_topic(topic)


def test_clip_round_trip():
    clip = decode_clip(encode_clip(CLIP))
    assert clip._replace(detection=CLIP.detection) == CLIP
    assert clip.detection.start_s == pytest.approx(CLIP.detection.start_s, abs=0.01)


def test_truncated_or_corrupt_clip_is_refused():
    payload = encode_clip(CLIP)
    for index, byte in enumerate(payload):
        for invalid in payload[:index], payload[:index] + bytes([byte ^ 1]) + payload[index + 1 :]:
            with pytest.raises(MessageError):
                decode_clip(invalid)

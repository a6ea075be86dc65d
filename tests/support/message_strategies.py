from pathlib import Path

from hypothesis import strategies as st

from tests.support.messages import NOON_S, VECTORS
from tests.support.models import FORMAT_V1
from upcall.events.event import Event
from upcall_bridge.wire import messages
from upcall_bridge.wire.bitfields import append_crc

V1_MESSAGES = sorted(FORMAT_V1.glob("messages/*.sbd"))


@st.composite
def events(draw, min_hz=40, max_hz=500):
    start_s = NOON_S + draw(st.floats(-1e6, 1e6))
    pitches = st.floats(min_hz, max_hz)
    track = tuple(draw(st.lists(pitches, min_size=8, max_size=8)))
    low_hz, high_hz = min(*track, draw(pitches)), max(*track, draw(pitches))
    return Event(
        start_s,
        start_s + draw(st.floats(0, 600)),
        low_hz,
        high_hz,
        draw(st.sampled_from(["upcall", "gunshot", "baleine à bosse"])),
        draw(st.floats(0, 1)),
        draw(st.floats(-40, 87)),
        track if draw(st.booleans()) else (),
        channel=draw(st.integers(1, 64)),
    )


@st.composite
def spliced_messages(draw):
    """A valid message with some bytes replaced and its checksum recomputed."""
    payloads = [*map(messages.encode_message, VECTORS), *map(Path.read_bytes, V1_MESSAGES)]
    body = draw(st.sampled_from(payloads))[:-2]
    offset = draw(st.integers(0, len(body)))
    size = draw(st.integers(0, 4))
    patch = draw(st.binary(min_size=size, max_size=size) | st.binary(max_size=20))
    return append_crc(body[:offset] + patch + body[offset + size :])

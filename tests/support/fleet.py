"""Messages, clips and verdicts for a shore store."""

import io

import numpy as np
import soundfile

from tests.support.audio import RATE_HZ, generate_sweeps
from tests.support.messages import ADDRESS, make_event
from upcall.util.utc import DAY_S
from upcall_bridge.mqtt.clip_payload import AudioClip, encode_clip
from upcall_bridge.mqtt.topics import TopicKind, build_topic
from upcall_bridge.shore.database.decoder import decode_pending
from upcall_bridge.shore.payload import Payload, Source
from upcall_bridge.wire.messages import encode_message
from upcall_bridge.wire.records import Address, ClassStatus, Heartbeat, Message
from upcall_train.results import Verdict
from upcall_train.results.shore_store import REVIEW_DIRECTORY_NAME, StoreSource
from upcall_train.review.opening import open_session

INTERVAL_S = 21_600
LABELS = ("upcall", "fin", "humpback")


def make_heartbeat(sequence, time_s, address=ADDRESS, labels=("upcall",), **fields):
    """Return the message of a healthy buoy, except for `fields` of Heartbeat."""
    period_s = fields.setdefault("period_s", INTERVAL_S)
    effort_s = fields.setdefault("effort_s", period_s)
    classes = tuple(ClassStatus(label, 0.5, effort_s, -60) for label in labels)
    return Message(address, sequence, heartbeat=Heartbeat(time_s, classes=classes, **fields))


def store_clip(store, address, event):
    flac = io.BytesIO()
    soundfile.write(flac, 20 * generate_sweeps([4], 8, snr_db=21), RATE_HZ, format="FLAC")
    data = encode_clip(AudioClip(address, event, event.start_s - 4, flac.getvalue()))
    store.add_payloads(Payload(data, Source.MQTT_CLIP, build_topic(address, TopicKind.CLIP)))
    decode_pending(store)


def open_store_review(directory):
    review_directory = directory / REVIEW_DIRECTORY_NAME
    return open_session(StoreSource(directory, review_directory), review_directory)


def judge_detections(review, verdicts):
    """`verdicts` has a letter for each detection: a, r, u for unsure, or - for none."""
    kinds = {"a": Verdict.ACCEPTED, "r": Verdict.REJECTED, "u": Verdict.UNSURE}
    for letter, verdict in kinds.items():
        indices = [index for index, other in enumerate(verdicts) if other == letter]
        for start in range(0, len(indices), 500):
            review.set_verdict(indices[start : start + 500], verdict)


def get_fleet_address(index):
    return Address(f"buoy-{index + 1:03}", index + 1)


def fill_store(store, buoy_count, day_count, end_s):
    """Give each buoy, each day, 4 heartbeats and 10 detections in 2 messages, over Iridium."""
    rng = np.random.default_rng(0)
    for step in range(4 * day_count):
        time_s = round(end_s) - day_count * DAY_S + (step + 1) * INTERVAL_S
        payloads = []
        for index in range(buoy_count):
            address, label = get_fleet_address(index), LABELS[rng.integers(len(LABELS))]
            starts_s = np.sort(rng.uniform(time_s - INTERVAL_S, time_s, 5 * (step % 2))).round(2)
            calls = tuple(make_event(start_s, label=label) for start_s in starts_s.tolist())
            sequence = (3 * step + 3) // 2
            messages = [Message(address, sequence - 1, calls)] if calls else []
            fields = {"budget_units": 100, "spent_units": 20, "battery_v": 12.6, "noise_dbfs": -45}
            messages.append(
                make_heartbeat(sequence, time_s, address, LABELS, detections=len(calls), **fields)
            )
            position = *(rng.normal((42, -70 + index / 100), 0.02).tolist()), 4
            payloads += [
                Payload(encode_message(m), Source.ROCK7, f"{index:015}", "", 0, time_s, *position)
                for m in messages
            ]
        store.add_payloads(*payloads, received_s=time_s)
        decode_pending(store, len(payloads))

"""Validate what an analyst types or draws."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from upcall.errors import AudioError, LabelError
from upcall_train.results.source import DetectionSource
from upcall_train.results.tables import Detection
from upcall_train.results.verdict_store import Box

_MAX_NAME_LENGTH = 64
_MAX_COMMENT_LENGTH = 500
_MIN_BOX_S = 0.001


def _normalize_text(name: str, text: str, max_length: int, min_length: int = 0) -> str:
    text = " ".join(text.split())
    if not (min_length <= len(text) <= max_length and text.isprintable()):
        raise LabelError(
            f"{name} must be {min_length} to {max_length} printable characters, got {text[:80]!r}"
        )
    return text


def normalize_analyst(name: str) -> str:
    return _normalize_text("analyst", name, _MAX_NAME_LENGTH)


def normalize_comment(comment: str) -> str:
    return _normalize_text("comment", comment, _MAX_COMMENT_LENGTH)


def resolve_label(text: str, labels: Sequence[str]) -> str:
    """Return the one of `labels` that `text` spells or numbers, from 1, or else a new label."""
    text = _normalize_text("label", text, _MAX_NAME_LENGTH, min_length=1)
    if text in labels:
        return text
    if text.isdecimal():
        if not 1 <= int(text) <= len(labels):
            raise LabelError(f"label must be a name or a number in [1, {len(labels)}], got {text}")
        return labels[int(text) - 1]
    return next((label for label in labels if _get_key(label) == _get_key(text)), text)


def _get_key(label: str) -> str:
    return "".join(character for character in label.casefold() if character not in " -_")


def convert_to_stream_box(box: Box, detection: Detection, source: DetectionSource) -> Box:
    """Crop `box`, whose times are relative to `detection`, to the audio, and use stream times."""
    start_s, end_s, low_hz, high_hz = box
    with suppress(AudioError):
        excerpt = source.read_excerpt(detection, start_s, end_s)
        start_s = max(start_s, excerpt.start_s)
        end_s = min(end_s, excerpt.start_s + len(excerpt.samples) / excerpt.rate_hz)
        high_hz = min(high_hz, excerpt.rate_hz / 2)
    if not (end_s - start_s >= _MIN_BOX_S and 0 <= low_hz < high_hz):
        raise LabelError("the box must have a duration and a bandwidth within the recording")
    origin_s = detection.position.start_s
    return Box(origin_s + start_s, origin_s + end_s, low_hz, high_hz)


def apply_box(detection: Detection, box: Box) -> Detection:
    """Return `detection` with the extent of `box`, and without its pitch track."""
    event, position = detection
    shift_s = box.start_s - position.start_s
    event = replace(
        event,
        start_s=event.start_s + shift_s,
        end_s=event.start_s + box.end_s - position.start_s,
        low_hz=box.low_hz,
        high_hz=box.high_hz,
        start_utc=event.start_utc and event.start_utc + timedelta(seconds=shift_s),
        track=(),
    )
    return Detection(event, position._replace(start_s=box.start_s))

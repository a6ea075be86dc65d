"""Parse an AudioMoth's header comment, and the gaps in its triggered (T.WAV) recordings.

The formats are those of `main.c` in AudioMoth-Firmware-Basic.
"""

import re
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from upcall.audio.filename_time import build_fixed_zone
from upcall.audio.recording import Recording

MARKER_FRAMES = 256
_COUNT_BITS = 32
_COMMENT_TIME = re.compile(
    r"Recorded at (\d\d):(\d\d):(\d\d) (\d\d)/(\d\d)/(\d{4}) "
    r"\(UTC(?:([+-])(\d\d?)(?:: ?(\d\d?))?)?\)"
)
_COMMENT_TRIGGER = re.compile(r"AudioMoth.*(?:Amplitude threshold|Frequency trigger)")
_TRIGGERED_NAME = re.compile(r"[Tt](?<=\d{6}.)(?![\dA-Za-z])[^/]*$")


def parse_comment_time(comment: str) -> datetime | None:
    """Return the start time in a header comment, with its zone."""
    if not (match := _COMMENT_TIME.match(comment)):
        return None
    hour, minute, second, day, month, year = map(int, match.groups()[:6])
    try:
        zone = build_fixed_zone(*match.group(7, 8, 9)) if match[7] else UTC
        return datetime(year, month, day, hour, minute, second, tzinfo=zone)
    except ValueError:
        return None


def is_triggered(audio: Recording) -> bool:
    return (audio.channels, audio.subtype) == (1, "PCM_16") and bool(
        _TRIGGERED_NAME.search(audio.file) or _COMMENT_TRIGGER.search(audio.comment)
    )


def find_gap_markers(audio: Recording) -> list[tuple[int, int]]:
    """Return the first frame of each gap marker, and the number of frames that it replaces.

    This reads the whole file. Markers are found at any offset, because converting a file changes
    the header length to which they are aligned.
    """
    markers: list[tuple[int, int]] = []
    samples, first_frame = np.empty(0, np.int16), 0
    for block in audio.read_blocks():
        overlap = samples[-(MARKER_FRAMES - 1) :]
        first_frame += len(samples) - len(overlap)
        samples = np.concatenate([overlap, block[:, 0]])
        markers += [(first_frame + index, count) for index, count in _decode_markers(samples)]
    return markers


def _decode_markers(samples: NDArray[np.int16]) -> list[tuple[int, int]]:
    """A marker is a count of 256-frame blocks, as 32 samples of ±1 from bit 0, and then zeros."""
    if len(samples) < MARKER_FRAMES:
        return []
    windows = np.lib.stride_tricks.sliding_window_view(samples, MARKER_FRAMES)
    indices = np.flatnonzero((windows[:, _COUNT_BITS - 1] == -1) & (windows[:, -1] == 0))
    indices = indices[windows[indices, _COUNT_BITS] == 0]
    bits, padding = np.hsplit(windows[indices], [_COUNT_BITS])
    counts = (bits == 1) @ (1 << np.arange(_COUNT_BITS, dtype=np.int64))
    is_marker = (np.abs(bits) == 1).all(axis=1) & ~padding.any(axis=1) & (counts > 0)
    frame_counts = counts[is_marker] * MARKER_FRAMES
    return list(zip(indices[is_marker].tolist(), frame_counts.tolist(), strict=True))

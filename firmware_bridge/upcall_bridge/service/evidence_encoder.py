"""Reduce a detection's audio to a spectrogram that fits one message.

tests/benchmarks/evidence.py compares this coding with others.
"""

import io
import math
from bisect import bisect_left
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from upcall.buoy.log.records import Clip
from upcall.events.event import Event
from upcall_bridge.errors import MessageError
from upcall_bridge.wire.level_coding import LEVEL_COUNT, encode_levels
from upcall_bridge.wire.records import Evidence

_FLOORS_DB = [index / 4 for index in range(8, 512)]
_MIN_STEP_DB = 2
_MAX_STEP_DB = 31.75
_BACKGROUND_PERCENTILE = 40
_PASSBAND_FRACTION = 0.4  # Of a clip's sample rate.
_MAX_WINDOW_COLUMNS = 8  # Keeps a short, low call, such as a fin pulse, from being smeared.
_MAX_CLIP_SAMPLES = 2_000_000


class GridShape(NamedTuple):
    """The grid spans 0 Hz to `band_factor` times the call's top frequency, to show harmonics."""

    column_count: int = 128
    row_count: int = 56
    band_factor: float = 3


DEFAULT_SHAPE = GridShape()


def compute_contrast_db(
    samples: NDArray[np.float32], rate_hz: int, high_hz: float, shape: GridShape
) -> NDArray[np.float64]:
    """Return `[column, row]`: each cell's mean power, relative to the background of its row."""
    # Rows are two FFT lines each, and the Hann window is zero-padded to that resolution.
    fft_size = round(2 * shape.row_count * rate_hz / high_hz)
    column_samples = len(samples) / shape.column_count
    window_samples = min(0.8 * fft_size, _MAX_WINDOW_COLUMNS * column_samples)
    window = np.hanning(max(round(window_samples), 4))
    frames_per_column = math.ceil(4 * column_samples / len(window))
    padded = np.pad(samples - samples.mean(), len(window) // 2 + 1, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, len(window))
    offsets = (np.arange(frames_per_column) + 0.5) / frames_per_column
    power = np.empty((shape.column_count, shape.row_count))
    for column in range(shape.column_count):
        starts = ((column + offsets) * column_samples).astype(int)
        spectra = np.fft.rfft(frames[starts] * window, fft_size)[:, : 2 * shape.row_count + 1]
        lines = np.mean(np.abs(spectra) ** 2, axis=0)
        power[column] = lines[:-1:2] / 2 + lines[1::2] + lines[2::2] / 2
    level_db = 10 * np.log10(power + 1e-20)
    return level_db - np.percentile(level_db, _BACKGROUND_PERCENTILE, axis=0)


def encode_evidence(
    samples: NDArray[np.float32],
    rate_hz: int,
    event: Event,
    lead_s: float,
    max_level_bytes: int,
    shape: GridShape = DEFAULT_SHAPE,
) -> Evidence:
    """Encode `samples`, which start `lead_s` before `event`, with the lowest floor that fits."""
    high_hz = max(round(min(shape.band_factor * event.high_hz, _PASSBAND_FRACTION * rate_hz)), 1)
    contrast_db = compute_contrast_db(samples, rate_hz, high_hz, shape)
    # The step follows the call's peak, so that a louder sound does not hide a faint call's shape.
    duration_s = len(samples) / rate_hz
    call_columns = np.array([0, event.end_s - event.start_s]) + lead_s
    first, last = np.clip(call_columns * shape.column_count / duration_s, 0, shape.column_count - 1)
    first_row = min(int(event.low_hz / high_hz * shape.row_count), shape.row_count - 1)
    peak_db = float(contrast_db[int(first) : int(last) + 1, first_row:].max())
    empty = Evidence(
        label=event.label,
        channel=event.channel,
        start_s=event.start_s,
        lead_s=lead_s,
        duration_s=duration_s,
        low_hz=0,
        high_hz=high_hz,
        floor_db=_FLOORS_DB[-1],
        step_db=_MAX_STEP_DB,
        column_count=shape.column_count,
        row_count=shape.row_count,
        coded_levels=b"",
    )
    fitting = [empty]

    def try_floor(floor_db: float) -> bool:
        step_db = min(max(round(4 * (peak_db - floor_db) / 3.5) / 4, _MIN_STEP_DB), _MAX_STEP_DB)
        levels = np.clip((contrast_db - floor_db) // step_db + 1, 0, LEVEL_COUNT - 1)
        coded = encode_levels(levels.astype(int).tolist())
        if is_fitting := len(coded) <= max_level_bytes:
            fitting.append(replace(empty, floor_db=floor_db, step_db=step_db, coded_levels=coded))
        return is_fitting

    bisect_left(_FLOORS_DB, True, key=try_floor)
    return fitting[-1]


def encode_clip(clip: Clip, event: Event, max_level_bytes: int) -> Evidence:
    """Encode `clip`, which is on the time scale of `event`. Raises MessageError if unreadable."""
    try:
        samples, rate_hz = soundfile.read(io.BytesIO(clip.flac), _MAX_CLIP_SAMPLES, dtype="float32")
    except soundfile.SoundFileError as error:
        raise MessageError(f"the clip is corrupt: {error}") from error
    if not len(samples):
        raise MessageError("the clip is empty")
    return encode_evidence(samples, rate_hz, event, event.start_s - clip.start_s, max_level_bytes)

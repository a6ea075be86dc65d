"""Render a detection's spectrogram as PNG and its audio as WAV."""

import io
from dataclasses import dataclass

import numpy as np
import soundfile
import soxr
from PIL import Image

from upcall_train.plotting.spectrogram import compute_spectrogram
from upcall_train.results.source import Excerpt, Thumbnail

_COLOUR_COUNT = 64
_BLANK_INDEX = _COLOUR_COUNT  # The palette index of times and frequencies outside the recording.
# Evenly spaced samples of the magma colour map. Importing Matplotlib would delay the first image.
_PALETTE_STOPS = bytes.fromhex("000004 1d1147 51127c 832681 b73779 e75263 fc8961 fec488 fcfdbf")
_PALETTE = (
    np.column_stack(
        [
            np.interp(np.linspace(0, 8, _COLOUR_COUNT), range(9), list(_PALETTE_STOPS[channel::3]))
            for channel in range(3)
        ]
    )
    .astype(np.uint8)
    .tobytes()
)
_BLANK_RGB = bytes((24, 32, 43))
_MAX_PLAYBACK_S = 120
_FADE_S = 0.01


@dataclass(frozen=True)
class View:
    """A spectrogram's extent: 0 Hz to `top_hz`, and times relative to the detection's start."""

    start_s: float
    end_s: float
    top_hz: float
    call_s: float


def compute_thumbnail(excerpt: Excerpt, view: View, columns: int, rows: int) -> Thumbnail:
    """Compute the spectrogram of `excerpt` at the resolution of an image of `view`."""
    duration_s = len(excerpt.samples) / excerpt.rate_hz
    width = max(round(duration_s * columns / (view.end_s - view.start_s)), 1)
    computed = compute_spectrogram(
        excerpt.samples, excerpt.rate_hz, (0, view.top_hz), view.call_s, width, rows
    )
    return Thumbnail(
        computed.brightness, excerpt.start_s, excerpt.start_s + duration_s, 0, computed.high_hz
    )


def render_spectrogram(thumbnail: Thumbnail, view: View, columns: int, rows: int) -> bytes:
    """Return a PNG that covers exactly `view`, so that the page's overlay aligns with it."""
    columns_per_s, rows_per_hz = columns / (view.end_s - view.start_s), rows / view.top_hz
    width = max(round((thumbnail.end_s - thumbnail.start_s) * columns_per_s), 1)
    height = max(round((thumbnail.high_hz - thumbnail.low_hz) * rows_per_hz), 1)
    pixels = np.rint(thumbnail.brightness[::-1] * (_COLOUR_COUNT - 1)).astype(np.uint8)
    image = Image.new("L", (columns, rows), _BLANK_INDEX)
    image.paste(
        # Bicubic interpolation would overshoot into _BLANK_INDEX.
        Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR),
        (
            round((thumbnail.start_s - view.start_s) * columns_per_s),
            rows - round(thumbnail.high_hz * rows_per_hz),
        ),
    )
    image.putpalette(_PALETTE + _BLANK_RGB)
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def render_audio(excerpt: Excerpt, low_hz: float, top_hz: float, speed: float) -> bytes:
    """Return a band-pass filtered, peak-normalised WAV, resampled to play at `speed`."""
    samples = excerpt.samples[: int(_MAX_PLAYBACK_S * speed * excerpt.rate_hz)]
    samples = np.nan_to_num(samples if len(samples) else np.zeros(1, "f4"), posinf=0, neginf=0)
    rate_hz = int(np.clip(2.5 * top_hz * speed, 8000, 48000))
    output = soxr.resample(samples - samples.mean(), excerpt.rate_hz * speed, rate_hz)
    output = np.r_[output, 0.0, 0.0]  # The FFT needs a non-empty input.

    # Band-pass first, so that out-of-band noise does not determine the normalisation gain.
    frequencies_hz = np.fft.rfftfreq(len(output), speed / rate_hz)
    gains = np.interp(
        frequencies_hz, (low_hz / 3, low_hz * 2 / 3, top_hz, 1.25 * top_hz), (0, 1, 1, 0)
    )
    output = np.fft.irfft(np.fft.rfft(output) * gains, len(output))
    ramp = np.minimum(np.arange(len(output)) / (_FADE_S * rate_hz), 1)
    output *= ramp * ramp[::-1]
    output *= 0.7 / max(np.abs(output).max(), 1e-30)
    buffer = io.BytesIO()
    soundfile.write(buffer, output, rate_hz, "PCM_16", format="WAV")
    return buffer.getvalue()

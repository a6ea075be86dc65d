"""The scale at which each class is shown and played."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from upcall.errors import AudioError
from upcall.events.event import Event
from upcall_train.plotting.spectrogram import compute_display_band
from upcall_train.results.source import DetectionSource
from upcall_train.results.tables import convert_to_detection
from upcall_train.review.media import View

MAX_ZOOM = 64
_AUDIBLE_HZ = (250, 8000)  # Audible on small speakers and with age-related hearing loss.
_DEFAULT_BAND_HZ = (0.0, 250.0)
_TILE_SPAN_IN_CALLS = 3.0
_LONG_CALL_S = 8.0
# Song is recognised by its repetition, so the large view spans several phrases or intervals.
_SONG_SPANS_S = {"humpback": 45.0, "fin": 120.0, "blue": 240.0}


@dataclass(frozen=True)
class DisplayScale:
    """Display settings shared by a class, so that its spectrograms are comparable.

    `zoom` is the span of the large view divided by that of a tile.
    """

    label: str
    threshold: float
    call_s: float
    top_hz: float
    speed: float
    zoom: int

    def get_view(self, event: Event, zoom: float = 1.0, band: float = 1.0) -> View:
        """Zoom 1 is a tile. The time span scales with `zoom`, and the frequencies with `band`."""
        length_s = event.end_s - event.start_s
        half_s = zoom * max(_TILE_SPAN_IN_CALLS * self.call_s, 1.25 * length_s) / 2
        top_hz = self.top_hz
        if top_hz < event.high_hz < np.inf:
            top_hz = compute_display_band(event.high_hz, np.inf)[1]
        return View(length_s / 2 - half_s, length_s / 2 + half_s, band * top_hz, self.call_s)


def compute_scale(sample: pl.DataFrame, threshold: float, source: DetectionSource) -> DisplayScale:
    """Compute a class's scale from a sample of its detections."""
    label = sample["label"][0]
    call_s = float(np.median((sample["end_s"] - sample["start_s"]).to_numpy())) or 1.0
    low, high = pl.col("low_hz"), pl.col("high_hz")
    bands_hz = sample.select(low, high).filter(low >= 0, low < high, high.is_finite()).rows()
    low_hz, high_hz = np.median(bands_hz or [_read_default_band_hz(sample, source)], axis=0)
    pitch_hz = (low_hz + high_hz) / 2
    octaves = np.log2(np.clip(pitch_hz, *_AUDIBLE_HZ) / pitch_hz)
    speed = 2 ** np.clip(np.ceil(octaves) if octaves > 0 else np.floor(octaves), -4, 5)
    song_zoom = _SONG_SPANS_S.get(label, 0.0) / (_TILE_SPAN_IN_CALLS * call_s)
    zoom = 2 ** round(np.log2(np.clip(song_zoom, 2 if call_s > _LONG_CALL_S else 4, MAX_ZOOM)))
    top_hz = compute_display_band(high_hz, np.inf)[1]
    return DisplayScale(label, threshold, call_s, top_hz, float(speed), zoom)


def _read_default_band_hz(sample: pl.DataFrame, source: DetectionSource) -> tuple[float, float]:
    with suppress(AudioError):
        detection = convert_to_detection(sample.row(0, named=True))
        return 0, source.read_excerpt(detection, 0, 0).rate_hz / 4
    return _DEFAULT_BAND_HZ

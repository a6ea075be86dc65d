"""Test whether labelled spans are louder than the audio around them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from upcall.audio import Recording
from upcall_train.acoustics.band_estimation import estimate_call_band
from upcall_train.acoustics.call_extraction import LabelledChannel, get_call_band
from upcall_train.acoustics.snr import estimate_noise_floor
from upcall_train.acoustics.stft import Band, choose_frame_length, compute_stft, get_band_bins
from upcall_train.labels import Label
from upcall_train.util import subsample_evenly

_MAX_MEASURED_CALLS = 150
_MIN_MEASURED_CALLS = 5
_MARGIN_CALL_LENGTHS = 6
_MAX_EXCERPT_SAMPLES = 2**23
_UNIFORM_SIGMA = math.sqrt(1 / 12)
_MIN_Z_SCORE = 2.5
_MIN_RANK_RANGE = 0.58, 0.75


def _measure_rank(source: LabelledChannel, call: Label, band: Band) -> float | None:
    """Return the fraction of nearby unlabelled spans of equal length that are quieter in `band`."""
    rate_hz, duration_s = source.recording.rate_hz, call.end_s - call.start_s
    margin_s = _MARGIN_CALL_LENGTHS * duration_s
    first, last = (
        max(round(s * rate_hz), 0) for s in (call.start_s - margin_s, call.end_s + margin_s)
    )
    if duration_s <= 0 or band[0] >= rate_hz / 2 or last - first > _MAX_EXCERPT_SAMPLES:
        return None
    with Recording(source.recording.path) as audio:
        samples = audio.read(first, last)[:, source.channel - 1]
    frame = choose_frame_length(duration_s, rate_hz, band)
    if len(samples) < 2 * frame:
        return None
    power = np.abs(compute_stft(samples, frame)[:, get_band_bins(band, frame, rate_hz)]) ** 2
    # Squaring emphasizes the few cells of a tone or a pulse within a large box.
    levels = np.square(power / estimate_noise_floor(power), dtype=np.float64).mean(axis=1)
    times_s = (first + np.arange(len(levels)) * frame / 4) / rate_hz
    is_call = (call.start_s <= times_s) & (times_s <= call.end_s)
    is_labelled = np.zeros(len(levels), bool)
    for other in source.recording.calls:
        if other.end_s >= times_s[0] and other.start_s <= times_s[-1]:
            is_labelled |= (other.start_s <= times_s) & (times_s <= other.end_s)
    if not is_call.any():
        return None
    kernel = np.full(is_call.sum(), 1 / is_call.sum())
    controls = np.convolve(levels, kernel, "valid")[np.convolve(is_labelled, kernel, "valid") == 0]
    return float(np.mean(controls < levels[is_call].mean())) if len(controls) else None


def _keep_calls(
    sources: Sequence[LabelledChannel], selected: Sequence[tuple[LabelledChannel, Label]]
) -> list[LabelledChannel]:
    calls = {call for _, call in selected}
    return [
        LabelledChannel(replace(r, calls=[call for call in r.calls if call in calls]), channel)
        for r, channel in sources
    ]


def are_labels_louder(
    sources: Sequence[LabelledChannel], label: str, default_band: Band | None
) -> bool:
    """Return False if the calls' mean rank among nearby spans is consistent with chance.

    Clips, and calls with no unlabelled audio nearby, cannot be tested and pass.
    """
    sources = [source for source in sources if not source.recording.is_clip]
    calls = subsample_evenly(
        [(s, call) for s in sources for call in s.recording.calls if call.label == label],
        _MAX_MEASURED_CALLS,
    )
    if len(calls) < _MIN_MEASURED_CALLS:
        return True
    ranks = []
    # A band estimated from the tested calls would favour them, so each half uses the other's.
    for tested, others in ((calls[::2], calls[1::2]), (calls[1::2], calls[::2])):
        band = default_band or estimate_call_band(_keep_calls(sources, others), label)
        ranks += [_measure_rank(s, call, get_call_band(call, band)) for s, call in tested]
    measured = [rank for rank in ranks if rank is not None]
    if len(measured) < _MIN_MEASURED_CALLS:
        return True
    min_rank = 0.5 + _MIN_Z_SCORE * _UNIFORM_SIGMA / math.sqrt(len(measured))
    return bool(np.mean(measured) >= np.clip(min_rank, *_MIN_RANK_RANGE))

"""Estimate the frequency band of a class of calls."""

from collections.abc import Iterator, Sequence

import numpy as np

from upcall.audio import Recording
from upcall_train.acoustics.call_extraction import LabelledChannel, get_call_band, read_excerpt
from upcall_train.acoustics.snr import find_prominent_band, measure_prominence
from upcall_train.acoustics.stft import Band, choose_frame_length
from upcall_train.labels import Label
from upcall_train.util import subsample_evenly

_MAX_MEASURED_LABELS = 150


def _measure_prominences(
    labelled: Sequence[tuple[LabelledChannel, Label]], frame: int, rate_hz: int
) -> list[np.typing.NDArray[np.float32]]:
    """Return each label's prominence on the bins of a `frame`-point FFT at `rate_hz`."""
    prominences = []
    for source, call in subsample_evenly(labelled, _MAX_MEASURED_LABELS):
        with Recording(source.recording.path) as audio:
            samples, relative_call = read_excerpt(audio, call)
            source_frame = 4 * round(frame * audio.rate_hz / rate_hz / 4)
            span = (
                round(relative_call.start_s * audio.rate_hz),
                round(relative_call.end_s * audio.rate_hz),
            )
            levels = measure_prominence(samples[:, source.channel - 1], source_frame, span)
            bin_positions = np.arange(frame // 2) * rate_hz / frame * source_frame / audio.rate_hz
            prominences.append(
                np.interp(bin_positions, np.arange(len(levels)), levels).astype(np.float32)
            )
    return prominences


def _sample_background_spans(
    source: LabelledChannel, label: str, length_s: float
) -> Iterator[Label]:
    recording = source.recording
    class_calls = [call for call in recording.calls if call.label == label]
    for first_s, last_s in subsample_evenly(recording.reviewed, 40):
        count = min(int((last_s - first_s) / length_s + 0.01), 40)
        for start_s in np.linspace(first_s, last_s - length_s, count):
            if not any(x.start_s < start_s + length_s and x.end_s > start_s for x in class_calls):
                yield Label("", start_s, start_s + length_s)


def estimate_call_band(sources: Sequence[LabelledChannel], label: str) -> Band:
    """Return the band of most calls of a class, from their labels or else from the audio."""
    labelled = [(s, call) for s in sources for call in s.recording.calls if call.label == label]
    rate_hz = min(source.recording.rate_hz for source, _ in labelled)
    # Ignore bounds that span the whole spectrum.
    bands = [
        band
        for source, call in labelled
        if 0 < (band := get_call_band(call, (0, 0)))[1] - band[0] < 0.49 * source.recording.rate_hz
    ]
    if len(bands) >= len(labelled) / 4:
        lows, highs = np.transpose(bands)
        return float(np.quantile(lows, 0.1)), float(np.quantile(highs, 0.9))
    length_s = float(np.median([call.end_s - call.start_s for _, call in labelled]))
    others = [
        (source, span_label)
        for source in subsample_evenly(sources, 4 * _MAX_MEASURED_LABELS)
        for span_label in _sample_background_spans(source, label, length_s)
    ]
    frame = choose_frame_length(length_s, rate_hz, (0, rate_hz / 10))  # At least about 30 bins.
    calls, backgrounds = (
        _measure_prominences(group, frame, rate_hz) for group in (labelled, others)
    )
    return find_prominent_band(calls, backgrounds, rate_hz / frame)

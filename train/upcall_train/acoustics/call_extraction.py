"""Extract labelled calls from their noise."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from upcall.audio import Recording
from upcall_train.acoustics.snr import isolate_call
from upcall_train.acoustics.stft import Band, Samples
from upcall_train.acoustics.waveform import Sound
from upcall_train.dataset.loader import LabelledRecording
from upcall_train.labels import Label


class LabelledChannel(NamedTuple):
    """One channel of a recording, with only that channel's labels."""

    recording: LabelledRecording
    channel: int


def read_excerpt(audio: Recording, call: Label) -> tuple[Samples, Label]:
    """Return all channels of a call with its surroundings, and its label within the excerpt."""
    margin_s = 2.5 * (call.end_s - call.start_s)
    first = max(round((call.start_s - margin_s) * audio.rate_hz), 0)
    samples = audio.read(first, round((call.end_s + margin_s) * audio.rate_hz) + 16)
    offset_s = first / audio.rate_hz
    return samples, replace(call, start_s=call.start_s - offset_s, end_s=call.end_s - offset_s)


def get_call_band(call: Label, default_band: Band) -> Band:
    has_band = call.low_hz is not None and call.high_hz is not None and call.high_hz > call.low_hz
    return (call.low_hz or 0.0, call.high_hz or 0.0) if has_band else default_band


def extract_call(
    samples: Samples, rate_hz: float, call: Label, default_band: Band
) -> tuple[Sound, float]:
    """Return the denoised call and its SNR in dB."""
    length_s = call.end_s - call.start_s
    first = max(round((call.start_s - 2.5 * length_s) * rate_hz), 0)
    excerpt = samples[first : round((call.end_s + 2.5 * length_s) * rate_hz) + 16]
    start_s = max(call.start_s - first / rate_hz, 0)
    band = get_call_band(call, default_band)
    denoised, snr_db = isolate_call(excerpt, rate_hz, start_s, start_s + length_s, band)
    start, count = round(start_s * rate_hz), max(round(length_s * rate_hz), 1)
    lead = min(start, count // 4)
    return Sound(denoised[start - lead : start + count * 3 // 2], lead, lead + count, band), snr_db


def extract_calls(
    source: LabelledChannel, calls: Sequence[Label], default_band: Band
) -> Iterator[tuple[Sound, float]]:
    with Recording(source.recording.path) as audio:
        for call in calls:
            samples, relative_call = read_excerpt(audio, call)
            yield extract_call(
                samples[:, source.channel - 1], audio.rate_hz, relative_call, default_band
            )

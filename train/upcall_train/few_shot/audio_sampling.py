"""Choose and read a bounded sample of unlabelled recordings."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from upcall.audio import Recording
from upcall.errors import AudioError
from upcall.model.profile import AnalysisProfile
from upcall.util.intervals import Span
from upcall_train.acoustics.snr import estimate_noise_floor
from upcall_train.acoustics.stft import compute_stft
from upcall_train.training.audio_cache import AudioCache
from upcall_train.training.segments import TrainingSegment, read_preprocessed
from upcall_train.util import subsample_evenly

MAX_RECORDING_COUNT = 1000
MAX_EXCERPT_COUNT = 400
_EXCERPT_WINDOWS = 150
_MIN_EXCERPT_WINDOWS = 2
_MAX_EXCERPT_SAMPLES = 2**21
_MAX_CACHED_SAMPLES = 2**27
_MAX_DECODED_SAMPLES = 2**31
_NOISE_FRAME_SAMPLES = 1024

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceChannel:
    """One channel of a recording. `channel` is 1-based."""

    path: Path
    channel: int
    channel_count: int
    rate_hz: int
    duration_s: float


@dataclass(frozen=True)
class Excerpt:
    source: SourceChannel
    span: Span


def open_sources(paths: Sequence[Path], channel: int | None) -> list[SourceChannel]:
    """Read at most MAX_RECORDING_COUNT headers. Unreadable recordings are named and skipped."""
    if len(paths) > MAX_RECORDING_COUNT:
        _logger.info("At most %d of the %d recordings are sampled", MAX_RECORDING_COUNT, len(paths))
    sources = []
    for path in subsample_evenly(paths, MAX_RECORDING_COUNT):
        try:
            with Recording(path) as audio:
                if (channel or 1) > audio.channels:
                    raise AudioError(f"{path} has no channel {channel}")
                sources.append(
                    SourceChannel(
                        path, channel or 1, audio.channels, audio.rate_hz, audio.duration_s
                    )
                )
        except AudioError as error:
            _logger.warning("Not searched: %s", error)
    if not sources:
        raise AudioError(f"none of the {len(paths)} recordings can be searched, as listed above")
    return sources


def estimate_site_noise(sources: Sequence[SourceChannel]) -> NDArray[np.float32]:
    """Return the median noise spectrum of recordings that share a sample rate."""
    spectra = []
    for source in subsample_evenly(sources, 9):
        try:
            with Recording(source.path) as audio:
                start = max(audio.frames // 2 - 32 * _NOISE_FRAME_SAMPLES, 0)
                samples = audio.read(start, start + 64 * _NOISE_FRAME_SAMPLES)
        except AudioError:
            continue  # read_excerpts names the recording.
        stft = compute_stft(samples[:, source.channel - 1], _NOISE_FRAME_SAMPLES)
        spectra.append(estimate_noise_floor(np.abs(stft) ** 2))
    if not spectra:
        return np.ones(2, np.float32)
    median = np.median(spectra, axis=0)
    return np.asarray(median, np.float32)


def plan_excerpts(
    sources: Sequence[SourceChannel],
    profile: AnalysisProfile,
    required_times_s: Mapping[SourceChannel, Sequence[float]] | None = None,
) -> list[Excerpt]:
    """Divide the sources into excerpts, and keep an evenly spaced subset within the limits.

    Excerpts that contain one of `required_times_s` are kept first.
    """
    sources = [s for s in sources if s.duration_s >= _MIN_EXCERPT_WINDOWS * profile.window_s]
    if not sources:
        raise AudioError(
            "a recording must last at least "
            f"{_MIN_EXCERPT_WINDOWS * profile.window_s:.1f} s to be searched for this call"
        )
    max_duration_s = min(
        _EXCERPT_WINDOWS * profile.window_s, _MAX_EXCERPT_SAMPLES / profile.rate_hz
    )
    counts = np.array([math.ceil(source.duration_s / max_duration_s) for source in sources])
    mean_duration_s = sum(source.duration_s for source in sources) / int(counts.sum())
    decoded_rate_hz = max(source.rate_hz * source.channel_count for source in sources)
    budget_s = min(
        MAX_EXCERPT_COUNT * max_duration_s,
        _MAX_CACHED_SAMPLES / profile.rate_hz,
        _MAX_DECODED_SAMPLES / decoded_rate_hz,
    )
    kept_count = min(max(int(budget_s / mean_duration_s), 1), int(counts.sum()))
    ends = np.cumsum(counts)
    required = {
        int(end - count + min(time_s / source.duration_s * count, count - 1))
        for source, count, end in zip(sources, counts, ends, strict=True)
        for time_s in (required_times_s or {}).get(source, ())
    }
    indices = set(subsample_evenly(sorted(required), kept_count))
    sample_count = kept_count if kept_count == ends[-1] else kept_count - len(indices)
    indices |= {int((index + 0.5) * ends[-1] / sample_count) for index in range(sample_count)}
    if kept_count < ends[-1]:
        _logger.info(
            "An evenly spaced sample of %.3g h is searched, to bound time and memory",
            len(indices) * mean_duration_s / 3600,
        )
    excerpts = []
    for index in sorted(indices):
        source_index = int(np.searchsorted(ends, index, "right"))
        source, count = sources[source_index], int(counts[source_index])
        position, duration_s = int(index - ends[source_index]) + count, source.duration_s / count
        excerpts.append(Excerpt(source, (position * duration_s, (position + 1) * duration_s)))
    return excerpts


def read_excerpts(
    excerpts: Sequence[Excerpt], profile: AnalysisProfile, audio_cache: AudioCache
) -> dict[Excerpt, TrainingSegment]:
    """Return a segment with no labels for each readable excerpt, with its whole bandwidth."""
    profile = replace(profile, feature_set="paper")  # The only set whose resampler keeps it all.
    segments = {}
    for excerpt in excerpts:
        try:
            with Recording(excerpt.source.path) as audio:
                samples = read_preprocessed(
                    audio, excerpt.source.channel, excerpt.span, profile, None
                )
        except AudioError as error:
            _logger.warning("Not searched from %.0f to %.0f s: %s", *excerpt.span, error)
            continue
        duration_s = len(samples) / profile.rate_hz
        segments[excerpt] = TrainingSegment(audio_cache.store(samples), duration_s, 0, [], [])
    if not segments:
        raise AudioError("none of the recordings can be searched, as listed above")
    return segments

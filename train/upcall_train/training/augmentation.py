"""Data augmentation: perturbed excerpts, and extracted calls mixed into background noise.

A synthetic segment takes its calls and background from one fold, and belongs to that fold.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from upcall.model.profile import AnalysisProfile
from upcall_train.acoustics.call_extraction import extract_call
from upcall_train.acoustics.stft import Samples
from upcall_train.acoustics.waveform import Sound, reverse_sound, stretch_and_shift
from upcall_train.simulation.confusers import Confusers
from upcall_train.simulation.ocean_noise import generate_ocean_noise
from upcall_train.simulation.scene import Scene
from upcall_train.simulation.synthesis import apply_propagation, draw_log_uniform
from upcall_train.training.feature_matrix import mask_intervals
from upcall_train.training.segments import (
    Origin,
    TrainingSegment,
    create_synthetic_segment,
    lacks_background,
)
from upcall_train.util import subsample_evenly

SCENE_WINDOWS = 16
_MAX_NOISE_GAIN = 2.0  # Amplitude of added noise, relative to the background.
_MAX_ATTENUATION_DB = 6.0
_MAX_COPIES_PER_CALL = 12
_MAX_COPIED_CALLS = 800
_MAX_EXTRACTED_CALLS = 200  # Per fold.


def extract_background(segment: TrainingSegment, profile: AnalysisProfile) -> Samples:
    """Return a segment's reviewed audio with the calls removed and the cuts cross-faded."""
    samples, fade_samples = segment.read(), profile.frame_samples // 2
    times_s = np.arange(len(samples) // fade_samples) * fade_samples / profile.rate_hz
    margin_s = profile.window_s / 8
    calls = [(call.start_s - margin_s, call.end_s + 2 * margin_s) for call in segment.calls]
    blocks = samples[: len(times_s) * fade_samples].reshape(-1, fade_samples)
    is_background = (
        mask_intervals(times_s, segment.reviewed)
        & ~mask_intervals(times_s, calls)
        & np.isfinite(blocks).all(1)
    )
    background = blocks[is_background]
    if len(background) < 3:
        return samples[:0]
    background -= background.mean()
    fade_angles = np.linspace(0, np.pi / 2, fade_samples, dtype=np.float32)
    joins = np.flatnonzero(np.diff(np.flatnonzero(is_background)) > 1)
    background[joins] = background[joins] * np.cos(fade_angles) + background[joins + 1] * np.sin(
        fade_angles
    )
    return np.asarray(np.delete(background, joins + 1, axis=0).ravel())


def sample_backgrounds(
    rng: Generator, segments: Sequence[TrainingSegment], profile: AnalysisProfile, window_count: int
) -> Iterator[Samples]:
    """Yield random call-free excerpts, half of them reversed, `window_count` windows in total."""
    window_samples = round(profile.window_s * profile.rate_hz)
    if lacks_background(segments, profile):  # Unreviewed audio may contain calls.
        for _ in range(window_count // SCENE_WINDOWS // 4):
            yield generate_ocean_noise(rng, SCENE_WINDOWS * window_samples, profile.rate_hz)
        return
    free_s = np.array(
        [
            sum(b - a for a, b in p.reviewed) - sum(x.end_s - x.start_s for x in p.calls)
            for p in segments
        ]
    ).clip(0)
    if not free_s.any():
        return
    for segment, draw_count in zip(
        segments, rng.multinomial(window_count, free_s / free_s.sum()), strict=True
    ):
        background = extract_background(segment, profile) if draw_count else np.empty(0, np.float32)
        if len(background) < (0.8 if segment.is_clip else 2) * window_samples:
            continue
        length = min(SCENE_WINDOWS * window_samples, len(background))
        for _ in range(int(draw_count * window_samples / length + rng.random())):
            first = rng.integers(len(background) - length + 1)
            yield background[first : first + length][:: rng.choice([1, -1])]


def extract_training_calls(
    segments: Sequence[TrainingSegment], profile: AnalysisProfile
) -> list[tuple[Sound, float]]:
    """Return a subsample of the calls, denoised, each with its SNR in dB."""
    extracted = []
    stride = max(sum(len(segment.calls) for segment in segments) // _MAX_EXTRACTED_CALLS, 1)
    with_calls = [segment for segment in segments if segment.calls]
    for segment in subsample_evenly(with_calls, _MAX_EXTRACTED_CALLS):
        samples = segment.read()
        for call in segment.calls[::stride]:
            sound, snr_db = extract_call(
                samples, profile.rate_hz, call, (profile.low_hz, profile.high_hz)
            )
            if sound.power > 0:
                extracted.append((sound, snr_db))
    return extracted


def augment_segments(
    rng: Generator, segments: Sequence[TrainingSegment], profile: AnalysisProfile, window_count: int
) -> Iterator[TrainingSegment]:
    """Yield excerpts around one fold's calls: time-stretched, pitch-shifted and with added noise.

    Excerpts preserve unlabelled sounds near the calls, such as echoes.
    """
    counts = np.array([len(segment.calls) for segment in segments])
    if not counts.any():
        return
    rate_hz, length_s = profile.rate_hz, SCENE_WINDOWS * profile.window_s
    typical_s = min(
        length_s, float(np.average([segment.duration_s for segment in segments], weights=counts))
    )
    copy_count = min(
        window_count * profile.window_s / typical_s, _MAX_COPIES_PER_CALL * int(counts.sum())
    )
    copy_count = int(
        min(
            copy_count,
            _MAX_COPIED_CALLS * sum(p.duration_s for p in segments) / int(counts.sum()) / typical_s,
        )
    )
    for segment, draw_count in zip(
        segments, rng.multinomial(copy_count, counts / counts.sum()), strict=True
    ):
        if not draw_count:
            continue
        samples, background = segment.read(), extract_background(segment, profile)
        samples = np.nan_to_num(samples - np.nanmean(samples))
        for call_index in rng.integers(len(segment.calls), size=draw_count):
            first_s = segment.calls[call_index].start_s - rng.uniform(0.5, 0.8) * length_s
            first_s = max(min(first_s, segment.duration_s - length_s), 0)
            excerpt = samples[round(first_s * rate_hz) : round((first_s + length_s) * rate_hz)]
            if len(background) > 4 * profile.frame_samples and rng.random() < 0.6:
                noise = np.resize(
                    np.roll(background, rng.integers(len(background)))[::-1], len(excerpt)
                )
                excerpt = excerpt + noise * np.float32(rng.uniform(0.2, _MAX_NOISE_GAIN))
            sound = _perturb_sound(rng, Sound(excerpt, 0, len(excerpt), (0, 1)), profile)
            stretch_factor, last_s = sound.end / len(excerpt), first_s + len(excerpt) / rate_hz
            calls, negatives = (
                [
                    replace(
                        x,
                        start_s=(x.start_s - first_s) * stretch_factor,
                        end_s=(x.end_s - first_s) * stretch_factor,
                    )
                    for x in labels
                    if x.end_s > first_s and x.start_s < last_s
                ]
                for labels in (segment.calls, segment.negatives)
            )
            yield replace(
                create_synthetic_segment(sound.samples, rate_hz, segment.fold, calls),
                reviewed=[
                    ((a - first_s) * stretch_factor, (b - first_s) * stretch_factor)
                    for a, b in segment.reviewed
                ],
                negatives=negatives,
                is_clip=segment.is_clip,
                origin=Origin.REPLAYED,
            )


def _perturb_sound(rng: Generator, sound: Sound, profile: AnalysisProfile) -> Sound:
    stretch_factor = draw_log_uniform(rng, 0.85, 1.18)
    # The shift offsets the stretch, so that a narrowband call stays in its band.
    spread_hz = min(0.04 * (profile.high_hz - profile.low_hz), 0.15 * profile.low_hz)
    shift_hz = profile.low_hz * (1 - 1 / stretch_factor) + rng.normal(0, spread_hz)
    return stretch_and_shift(sound, profile.rate_hz, stretch_factor, shift_hz)


def mix_calls_into_noise(
    rng: Generator, segments: Sequence[TrainingSegment], profile: AnalysisProfile, window_count: int
) -> Iterator[TrainingSegment]:
    """Yield scenes of one fold's extracted calls and simulated confusers in its background."""
    extracted = extract_training_calls(segments, profile)
    if not extracted:
        return
    rate_hz = profile.rate_hz
    snrs_db = np.array([snr_db for _, snr_db in extracted])
    snrs_db = np.maximum(snrs_db, np.quantile(snrs_db, 0.15))  # Low estimates are unreliable.
    call_s = float(np.median([sound.end - sound.start for sound, _ in extracted])) / rate_hz
    confusers = Confusers((profile.first_bin_hz, profile.top_hz), 0.8 * call_s, rate_hz)
    # A call extracted at low SNR is mostly noise, so high SNRs are sampled more often.
    sampling_weights = np.clip(snrs_db - snrs_db.min(), 0.5, 8)

    def draw_call() -> tuple[Sound, float]:
        sound, original_snr_db = extracted[
            rng.choice(len(extracted), p=sampling_weights / sampling_weights.sum())
        ]
        sound = _perturb_sound(rng, sound, profile)
        if rng.random() < 0.3:
            sound = apply_propagation(
                rng, sound, rate_hz, call_s * draw_log_uniform(rng, 0.02, 0.15)
            )
        return sound, max(
            min(rng.choice(snrs_db) - rng.uniform(0, _MAX_ATTENUATION_DB), original_snr_db + 2),
            snrs_db.min() - _MAX_ATTENUATION_DB / 2,
        )

    def draw_confuser_snr_db() -> float:
        return float(rng.choice(snrs_db) + rng.normal(2, 3))

    for background in sample_backgrounds(rng, segments, profile, window_count):
        scene = Scene(background, rate_hz, profile.frame_samples)
        if rng.random() < 0.15:
            scene.add_confuser_song(rng, confusers, draw_confuser_snr_db())
        elif rng.random() < 0.7:
            scene.add_random_confusers(
                rng, confusers, call_s * draw_log_uniform(rng, 2, 10), draw_confuser_snr_db
            )
        calls, is_clip = [], scene.duration_s < 2 * profile.window_s
        time_s = rng.uniform(-0.1, 0.1 if is_clip else 3) * call_s
        while time_s < scene.duration_s - 0.8 * call_s:
            sound, snr_db = draw_call()
            if profile.sweep and rng.random() < 0.15:
                end_s = scene.add_sound(reverse_sound(sound), time_s, snr_db).end_s
            else:
                calls.append(scene.add_sound(sound, time_s, snr_db))
                end_s = calls[-1].end_s
            time_s = end_s + profile.window_s * rng.uniform(0.3, 3)
        yield replace(
            create_synthetic_segment(scene.samples, rate_hz, segments[0].fold, calls),
            is_clip=is_clip,
        )

"""The paper's second data set: real calls embedded in noise, at a range of SNRs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile

from upcall.audio import Recording
from upcall.util.intervals import merge_spans
from upcall_train.dataset.loader import Dataset, LabelledRecording, load_dataset
from upcall_train.simulation.recordings import simulate
from upcall_train.study.benchmark import DetectionResult
from upcall_train.study.data import MIN_FRAME_COUNT
from upcall_train.study.frame_grid import FrameGrid
from upcall_train.study.metrics import (
    Json,
    build_frame_mask,
    compute_event_curve,
    count_recording_frames,
    summarize_curve,
)
from upcall_train.study.moment_analysis import compute_moment_curves
from upcall_train.util import subsample_evenly

SNRS_DB = (-10, -5, 0, 5, 10, 20)
_CALLS_PER_SEGMENT = 4
_MIN_NOISE_SEGMENTS = 3


@dataclass(frozen=True)
class EmbeddedDataset:
    """The recordings of all SNR levels, and the SNR of each recording."""

    data: Dataset
    snrs_db: list[int]
    background: str


def _find_call_free_segments(data: Dataset, length_s: float) -> Iterator[tuple[Path, float]]:
    for recording in data.recordings:
        calls = merge_spans((call.start_s - 1, call.end_s + 1) for call in recording.calls)
        edges_s = [0, *np.ravel(calls), recording.duration_s]
        for start_s, end_s in zip(edges_s[::2], edges_s[1::2], strict=True):
            yield from ((recording.path, s) for s in np.arange(start_s, end_s - length_s, length_s))


def _write_noise_segments(
    data: Dataset, length_s: float, max_count: int, output_directory: Path
) -> list[Path]:
    paths: list[Path] = []
    for source, start_s in subsample_evenly(
        list(_find_call_free_segments(data, length_s)), max_count
    ):
        with Recording(source) as audio:
            samples = audio.read(*(round(s * audio.rate_hz) for s in (start_s, start_s + length_s)))
        if np.ptp(samples):
            paths.append(output_directory / f"quiet-{len(paths):03d}.wav")
            soundfile.write(paths[-1], samples, audio.rate_hz, "FLOAT")
    return paths


def embed_calls(
    test: Dataset, grid: FrameGrid, calls: int, seed: int, temporary_directory: Path
) -> EmbeddedDataset:
    """Embed the same calls at the same offsets in the same noise, once per SNR."""
    spacing_s = 6 * max(grid.frame_s, grid.call_s)
    output_directory = temporary_directory / "embedded"
    noise = _write_noise_segments(
        test, _CALLS_PER_SEGMENT * spacing_s, calls // _CALLS_PER_SEGMENT, temporary_directory
    )
    has_recorded_noise = len(noise) >= _MIN_NOISE_SEGMENTS
    output_directory.mkdir()
    recordings: list[LabelledRecording] = []
    snrs_db = []
    for snr_db in SNRS_DB:
        simulate(
            level_directory := temporary_directory / f"snr{snr_db}",
            minutes=calls * spacing_s / 60,
            calls_per_minute=60 / spacing_s,
            confusers_per_minute=0,
            snr_db=(snr_db, snr_db),
            noise=noise if has_recorded_noise else None,
            calls=test.recordings[0].path.parent,
            seed=seed,
        )
        for recording in load_dataset(level_directory).recordings:
            if count_recording_frames(recording, grid) >= MIN_FRAME_COUNT:
                path = recording.path.rename(output_directory / f"{len(recordings):05d}.wav")
                relocated_calls = [replace(call, file=str(path)) for call in recording.calls]
                recordings.append(replace(recording, path=path, calls=relocated_calls))
                snrs_db.append(snr_db)
    background = (
        "call-free test audio"
        if has_recorded_noise
        else "simulated noise (too little call-free audio)"
    )
    return EmbeddedDataset(Dataset(recordings), snrs_db, background)


def score_by_snr(
    embedded: EmbeddedDataset, results: Mapping[str, DetectionResult], grid: FrameGrid
) -> Json:
    """Score every method by event, and the paper's moments by frame, at each SNR."""
    recordings, paper_frames = embedded.data.recordings, results["paper"].frames
    frame_snrs_db = np.repeat(
        embedded.snrs_db, [count_recording_frames(r, grid) for r in recordings]
    )
    levels = []
    for snr_db in SNRS_DB:
        data = Dataset(
            [r for r, db in zip(recordings, embedded.snrs_db, strict=True) if db == snr_db]
        )
        files, level_mask = {str(r.path) for r in data.recordings}, frame_snrs_db == snr_db
        methods = {
            name: summarize_curve(
                compute_event_curve([e for e in result.events if e.file in files], data)
            )
            for name, result in results.items()
        }
        truth = build_frame_mask(data.calls, data, grid)
        moments = compute_moment_curves(
            paper_frames["moments"][level_mask], paper_frames["score"][level_mask], truth, grid
        )
        levels.append({"snr_db": snr_db, "methods": methods, "moments": moments})
    return {"background": embedded.background, "calls_per_level": len(data.calls), "levels": levels}

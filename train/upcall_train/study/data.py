"""Convert labelled audio to mono files at one sample rate, so all methods get the same data."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from upcall.audio import Recording
from upcall.errors import LabelError, UpcallError
from upcall_train.acoustics.call_extraction import LabelledChannel
from upcall_train.acoustics.channels import select_channels
from upcall_train.dataset.loader import Dataset, LabelledRecording, load_dataset
from upcall_train.labels import UNNAMED, Label, LabelOptions, write_labels
from upcall_train.study.frame_grid import COLUMNS_PER_HOP, FrameGrid
from upcall_train.training.class_planning import MIN_CALL_COUNT
from upcall_train.training.pipeline import relabel_calls
from upcall_train.training.profile_design import ProfileOverrides, compute_call_statistics

MIN_FRAME_COUNT = 4
_MAX_HOURS = 24
_SMALLER_FRACTION = 2 / 3  # The paper trains on 30 and on 45 minutes.
_QUICK_MINUTES, _QUICK_CALLS = 5, 15
_MIN_TRUNCATED_SPAN_S = 60.0

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyData:
    grid: FrameGrid
    training_sets: list[Dataset]  # The full size comes last.
    test: Dataset


def count_minutes(dataset: Dataset) -> float:
    return sum(end_s - start_s for r in dataset.recordings for start_s, end_s in r.reviewed) / 60


def prepare_data(
    train_dir: Path,
    test_dir: Path,
    temporary_directory: Path,
    quick: bool,
    frame_s: float | None,
    options: LabelOptions,
) -> StudyData:
    train, test = (_load_channels(directory, options) for directory in (train_dir, test_dir))
    _check_no_overlap(train, test)
    grid = _design_grid(train, test, frame_s)
    fraction, test_fraction = (
        _compute_quick_fraction(channels) if quick else 1 for channels in (train, test)
    )
    full = _copy_spans(train, fraction, grid, temporary_directory / "train")
    test_dataset = _copy_spans(test, test_fraction, grid, temporary_directory / "test")
    for directory, copied, min_call_count in (
        (train_dir, full, MIN_CALL_COUNT),
        (test_dir, test_dataset, 1),
    ):
        if len(copied.calls) < min_call_count:
            raise LabelError(
                f"{directory} has {len(copied.calls)} calls in reviewed spans of over "
                f"{(MIN_FRAME_COUNT + 1) * grid.hop_s:g} s: label at least {min_call_count}"
            )
    smaller = _copy_spans(
        train, fraction * _SMALLER_FRACTION, grid, temporary_directory / "smaller"
    )
    if len(smaller.calls) < MIN_CALL_COUNT:
        _log.warning("There are too few calls for a second, smaller training size.")
        return StudyData(grid, [full], test_dataset)
    return StudyData(grid, [smaller, full], test_dataset)


def _load_channels(directory: Path, options: LabelOptions) -> list[LabelledChannel]:
    """Load the labelled channels, with all classes merged into one."""
    dataset = load_dataset(directory, options=options)
    if any(recording.is_clip for recording in dataset.recordings):
        raise LabelError(
            f"{directory} holds clips: the study needs recordings with the calls' times"
        )
    if count_minutes(dataset) > 60 * _MAX_HOURS:
        raise UpcallError(f"{directory} holds over {_MAX_HOURS} hours: pass a subset")
    if len(dataset.classes) > 1:
        _log.info("%s: the study treats %s as one class", directory, ", ".join(dataset.classes))
    return select_channels(relabel_calls(dataset, UNNAMED))


def _check_no_overlap(train: Sequence[LabelledChannel], test: Sequence[LabelledChannel]) -> None:
    training_spans = {recording.path.resolve(): recording.reviewed for recording, _ in train}
    for recording, _ in test:
        for first_s, last_s in training_spans.get(recording.path.resolve(), ()):
            if any(first_s < end_s and start_s < last_s for start_s, end_s in recording.reviewed):
                raise LabelError(
                    f"{recording.path} is in both sets: use separate audio for the test set"
                )


def _design_grid(
    train: Sequence[LabelledChannel], test: Sequence[LabelledChannel], frame_s: float | None
) -> FrameGrid:
    """Use the paper's 8 kHz and 1 s, unless the sample rate or the calls require other values."""
    calls = compute_call_statistics(train, UNNAMED, "paper", ProfileOverrides())
    lowest_rate_recording = min((recording for recording, _ in test), key=lambda item: item.rate_hz)
    if lowest_rate_recording.rate_hz < 2 * calls.band[1]:
        raise LabelError(
            f"{lowest_rate_recording.path}: a sample rate of {lowest_rate_recording.rate_hz} Hz "
            f"is too low for the training calls, which reach {calls.band[1]:.0f} Hz: "
            "remove this recording"
        )
    rate_hz = min(calls.rate_hz, lowest_rate_recording.rate_hz)
    frame_s = frame_s or (1 if calls.median_s <= 2 else round(calls.median_s))
    hop = COLUMNS_PER_HOP * max(round(frame_s * rate_hz / 2 / COLUMNS_PER_HOP), 1)
    return FrameGrid(rate_hz, hop, *calls.band, calls.median_s)


def _select_spans(
    channels: Sequence[LabelledChannel], fraction: float
) -> Iterator[tuple[LabelledChannel, float, float]]:
    """Yield the first `fraction` of each reviewed span. Short spans are kept or skipped whole."""
    budget_s = 1e-3  # Tolerance, so that rounding never truncates a complete span.
    for source in channels:
        for start_s, end_s in source.recording.reviewed:
            budget_s += fraction * (end_s - start_s)
            if budget_s < min(end_s - start_s, _MIN_TRUNCATED_SPAN_S):
                continue
            stop_s = min(start_s + budget_s, end_s)
            for call in source.recording.calls:
                if call.start_s < stop_s < call.end_s:
                    stop_s = call.end_s
            budget_s -= stop_s - start_s
            yield source, start_s, stop_s


def _compute_quick_fraction(channels: Sequence[LabelledChannel]) -> float:
    fraction = _QUICK_MINUTES / count_minutes(Dataset([recording for recording, _ in channels]))
    while fraction < 1:
        spans = _select_spans(channels, fraction)
        if sum(a <= x.start_s < b for s, a, b in spans for x in s.recording.calls) >= _QUICK_CALLS:
            return fraction
        fraction *= 1.2
    return 1


def _copy_spans(
    channels: Sequence[LabelledChannel], fraction: float, grid: FrameGrid, directory: Path
) -> Dataset:
    """Write each long enough span as a mono file at `grid.rate_hz`, and write their labels."""
    directory.mkdir()
    recordings: list[LabelledRecording] = []
    skipped_count = 0
    for (recording, channel), start_s, end_s in _select_spans(channels, fraction):
        if grid.count_frames(int((end_s - start_s) * grid.rate_hz)) < MIN_FRAME_COUNT:
            skipped_count += 1
            continue
        path = directory / f"{len(recordings):06d}.wav"
        duration_s = _copy_audio(recording.path, channel, start_s, end_s, path, grid.rate_hz)
        calls = [
            _shift_label(call, path, start_s, duration_s, grid)
            for call in recording.calls
            if 0 <= call.start_s - start_s < duration_s
        ]
        reviewed = [(0.0, duration_s)]
        recordings.append(LabelledRecording(path, grid.rate_hz, 1, duration_s, calls, [], reviewed))
    if skipped_count and fraction == 1:
        _log.warning(
            "%d reviewed spans are too short for the study and are skipped.", skipped_count
        )
    write_labels(Dataset(recordings).calls, directory / "labels.csv")
    return Dataset(recordings)


def _shift_label(
    call: Label, path: Path, start_s: float, duration_s: float, grid: FrameGrid
) -> Label:
    end_s = min(call.end_s - start_s, duration_s)
    high_hz = call.high_hz and min(call.high_hz, grid.rate_hz / 2)
    return Label(str(path), call.start_s - start_s, end_s, call.low_hz, high_hz)


def _copy_audio(
    source: Path, channel: int, start_s: float, end_s: float, path: Path, rate_hz: int
) -> float:
    with Recording(source) as audio, soundfile.SoundFile(path, "w", rate_hz, 1, "FLOAT") as sink:
        resampler = soxr.ResampleStream(audio.rate_hz, rate_hz, 1)
        start, stop = round(start_s * audio.rate_hz), round(end_s * audio.rate_hz)
        for first in range(start, stop, step := 10 * audio.rate_hz):
            samples = audio.read(first, min(first + step, stop))[:, channel - 1]
            samples = np.nan_to_num(samples, posinf=0, neginf=0)
            if audio.rate_hz != rate_hz:
                samples = resampler.resample_chunk(samples, last=first + step >= stop)
            sink.write(samples)
        return float(sink.frames / rate_hz)

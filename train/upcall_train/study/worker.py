"""Train or run one method in a subprocess that reports its CPU time and peak memory.

Each step imports only what it needs, so that a method's cost excludes other methods' libraries.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from upcall.errors import UpcallError
from upcall.events.event import Event
from upcall_train.study.baseline_features import extract_waveform_moments
from upcall_train.study.baselines import create_baselines
from upcall_train.study.frame_grid import FrameGrid
from upcall_train.study.peak_picking import PeakPicker

UPCALL_METHOD = "upcall"

Arrays = dict[str, Any]
DetectFunction = Callable[[Path], tuple[list[Event], Arrays]]


@dataclass(frozen=True)
class MethodJob:
    method: str
    work_directory: str  # Holds the fitted model and its outputs.
    grid: FrameGrid
    seed: int
    quick: bool

    @property
    def model_path(self) -> Path:
        return Path(self.work_directory, "fitted")

    @property
    def choices_path(self) -> Path:
        return Path(self.work_directory, "choices.json")

    @property
    def frames_path(self) -> Path:
        """The per-frame arrays of the last detection run."""
        return Path(self.work_directory, "frames.npz")


def _get_peak_memory_mb() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # Linux's ru_maxrss starts from the parent's.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def _measure_cost() -> dict[str, float]:
    return {"cpu_s": time.process_time(), "peak_mb": _get_peak_memory_mb()}


def _train_method(job: MethodJob, audio_directory: Path) -> dict[str, Any]:
    if job.method == UPCALL_METHOD:
        from upcall.model.archive import save_model
        from upcall_train import train

        model = train(audio_directory, seed=job.seed, augment=not job.quick)
        save_model(model, job.model_path)
        (call,) = model.classes
        setting = {"built-in base": call.species or "none"}
        choices = {"setting": setting, "threshold": call.threshold, "frame_threshold": None}
    else:
        from upcall_train.dataset.loader import load_dataset
        from upcall_train.study.baseline_tuning import tune_baseline

        model_bytes, choices = tune_baseline(
            create_baselines(job.quick)[job.method],
            load_dataset(audio_directory),
            job.grid,
            job.seed,
        )
        job.model_path.write_bytes(model_bytes)
    job.choices_path.write_text(json.dumps(choices))
    return {"choices": choices, "cost": _measure_cost()}


def _load_upcall_detector(job: MethodJob) -> DetectFunction:
    from upcall import detect, load_model

    model = load_model(job.model_path)
    return lambda path: (detect(path, model, threshold=0, jobs=1), {})


def _load_baseline_detector(job: MethodJob) -> DetectFunction:
    baseline = create_baselines(job.quick)[job.method]
    choices = json.loads(job.choices_path.read_text())
    score_rows = baseline.load(job.model_path.read_bytes())
    peak_picker = PeakPicker(**choices["peaks"])

    def detect_in_file(path: Path) -> tuple[list[Event], Arrays]:
        blocks = []
        arrays: Arrays = {}
        for rows in baseline.extract(path, job.grid, **choices["front_end"]):
            blocks.append(score_rows(rows))
            if baseline.extract is extract_waveform_moments:  # Yields a single block.
                arrays["moments"] = rows
        scores = np.concatenate(blocks)
        arrays["score"] = peak_picker.compute_probability(scores)
        return peak_picker.pick_events(scores, job.grid, str(path)), arrays

    return detect_in_file


def _detect_events(job: MethodJob, audio_directory: Path) -> dict[str, Any]:
    detect_in_file = (
        _load_upcall_detector(job) if job.method == UPCALL_METHOD else _load_baseline_detector(job)
    )
    startup_cost = _measure_cost()
    events, arrays = zip(*map(detect_in_file, sorted(audio_directory.glob("*.wav"))), strict=True)
    cost = _measure_cost() | {f"loaded_{name}": value for name, value in startup_cost.items()}
    concatenated: Arrays = {name: np.concatenate([a[name] for a in arrays]) for name in arrays[0]}
    np.savez(job.frames_path, **concatenated)
    event_records = [
        asdict(event) | {"start_utc": None} for file_events in events for event in file_events
    ]
    return {"events": event_records, "cost": cost}


if __name__ == "__main__":
    step, audio, fields = json.load(sys.stdin)
    try:
        response = {"train": _train_method, "detect": _detect_events}[step](
            MethodJob(**fields | {"grid": FrameGrid(**fields["grid"])}), Path(audio)
        )
    except UpcallError as error:
        sys.exit(str(error))
    print(json.dumps(response))

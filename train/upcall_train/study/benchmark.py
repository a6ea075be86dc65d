"""Train each method, run it on the test audio, and score it."""

import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upcall.errors import UpcallError
from upcall.events.event import Event
from upcall_train.dataset.loader import Dataset
from upcall_train.evaluation.metrics import compute_frame_metrics
from upcall_train.study.metrics import Json, build_frame_mask, compute_event_curve, summarize_curve
from upcall_train.study.worker import MethodJob

_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


@dataclass(frozen=True)
class DetectionResult:
    """All candidate events. Baselines add per-frame arrays: "score" and optionally "moments"."""

    events: list[Event]
    frames: dict[str, NDArray[Any]]
    cost: Json


@dataclass(frozen=True)
class MethodResult:
    """The result of one method at one training size."""

    job: MethodJob
    metrics: Json
    detections: list[Event]  # In the test audio, at the method's threshold.
    test: DetectionResult
    embedded: DetectionResult | None


def _run_worker(step: str, job: MethodJob, data: Dataset) -> Json:
    process = subprocess.run(
        [sys.executable, "-P", "-m", "upcall_train.study.worker"],
        input=json.dumps([step, str(data.recordings[0].path.parent), asdict(job)]),
        env=os.environ | _SINGLE_THREAD_ENVIRONMENT,
        capture_output=True,
        text=True,
        check=False,
    )
    if process.returncode:
        error_message = (
            process.stderr.strip().rpartition("\n")[2] or f"exit status {process.returncode}"
        )
        raise UpcallError(f"the method '{job.method}' could not {step}: {error_message}")
    return dict(json.loads(process.stdout))


def _run_detection(job: MethodJob, data: Dataset) -> DetectionResult:
    response = _run_worker("detect", job, data)
    with np.load(job.frames_path) as frames:
        return DetectionResult(
            [Event(**fields) for fields in response["events"]], dict(frames), response["cost"]
        )


def benchmark_method(
    job: MethodJob, training: Dataset, test: Dataset, embedded: Dataset | None
) -> MethodResult:
    Path(job.work_directory).mkdir()
    training_result = _run_worker("train", job, training)
    detection_result = _run_detection(job, test)
    choices, curve = training_result["choices"], compute_event_curve(detection_result.events, test)
    detections = [event for event in detection_result.events if event.score >= choices["threshold"]]
    if choices["frame_threshold"] is None:
        positive = build_frame_mask(detections, test, job.grid)
    else:
        positive = detection_result.frames["score"] >= choices["frame_threshold"]
    metrics = {
        "frames": compute_frame_metrics(positive, build_frame_mask(test.calls, test, job.grid)),
        "events": curve.get_metrics_at(choices["threshold"]) | summarize_curve(curve),
        "training": training_result["cost"],
        "detection": detection_result.cost,
        "choices": choices,
    }
    return MethodResult(
        job,
        metrics,
        detections,
        detection_result,
        _run_detection(job, embedded) if embedded else None,
    )

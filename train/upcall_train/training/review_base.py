"""Identify the model that produced the detections in a directory of verdicts.

A detections file does not name its model, so candidates are run on the audio and compared.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from scipy import special

from upcall.audio import Recording
from upcall.detection.detector import Detector
from upcall.errors import ModelError
from upcall.events.event import Event
from upcall.model.archive import load_model
from upcall.model.catalog import BUILT_IN
from upcall.model.model import ClassModel, Model
from upcall_train.acoustics.call_extraction import LabelledChannel
from upcall_train.dataset.detections import read_detections
from upcall_train.labels import Label
from upcall_train.util import subsample_evenly

_ACCEPTED_FILENAME = "accepted.csv"
_MAX_COMPARED_CALLS = 12
_MIN_SCORE = 0.01
_MAX_DISTANCE = 4.0  # Assigned to a call that a model does not detect.

_logger = logging.getLogger(__name__)

type _ScoreTable = dict[tuple[str, float], float]


def _get_score_key(interval: Label | Event) -> tuple[str, float]:
    return Path(interval.file).name, round(interval.start_s, 2)


def list_review_directories(directories: Sequence[Path]) -> list[Path]:
    return [path for path in directories if (path / _ACCEPTED_FILENAME).is_file()]


def _load_candidates(review_directories: Sequence[Path]) -> Iterator[tuple[str, Model]]:
    """Yield the models of a reviewed buoy, the built-ins, and model files near the reviews."""
    buoy_paths, nearby_paths = [], sorted(Path.cwd().glob("*.upcall"))
    for directory in map(Path.absolute, review_directories):
        buoy_paths += sorted((directory.parent / directory.stem).glob("*/*.upcall"))
        nearby_paths += sorted(directory.parent.glob("*.upcall"))
    for name in dict.fromkeys(map(str, [*buoy_paths, *BUILT_IN, *nearby_paths])):
        with suppress(ModelError, OSError):
            yield name, load_model(name)


def _measure_distance(
    class_model: ClassModel, source: LabelledChannel, call: Label, scores: _ScoreTable
) -> float:
    """Return how far the closest event is from `call`: in steps, plus in log odds if known."""
    step_s, rate_hz = class_model.profile.step_s, source.recording.rate_hz
    if rate_hz < class_model.profile.min_rate_hz:
        return _MAX_DISTANCE
    # A whole number of steps keeps the windows aligned with those of a scan of the whole file.
    offset_s = max(math.floor((call.start_s - class_model.memory_s) / step_s), 0) * step_s
    first, last = (round(s * rate_hz) for s in (offset_s, call.end_s + class_model.latency_s))
    detector, events = Detector(Model((class_model,)), rate_hz, _MIN_SCORE), []
    with Recording(source.recording.path) as audio:
        for block in audio.read_blocks(first, min(last, audio.frames)):
            events += detector.feed(block[:, source.channel - 1])
    score = scores.get(_get_score_key(call))
    distances = [_MAX_DISTANCE]
    for event in events + detector.finish():
        errors_s = offset_s + event.start_s - call.start_s, offset_s + event.end_s - call.end_s
        margins = special.logit([min(p, 0.999) for p in (event.score, score or event.score)])
        distances.append(sum(map(abs, errors_s)) / step_s + abs(margins[0] - margins[1]))
    return min(distances)


def find_review_bases(
    sources: Sequence[LabelledChannel], review_directories: Sequence[Path]
) -> dict[str, ClassModel]:
    """Return, by label, the class model that best reproduces the accepted detections."""
    if not review_directories:
        return {}
    scores = {
        _get_score_key(event): event.score
        for directory in review_directories
        for event in read_detections(directory / _ACCEPTED_FILENAME)
    }
    best: dict[str, tuple[float, str, ClassModel]] = {}
    for name, model in _load_candidates(review_directories):
        for class_model in model.classes:
            label = class_model.label
            calls = [
                (s, call) for s in sources for call in s.recording.calls if call.label == label
            ]
            # Calls from a buoy's clips have no score, because their files and times differ.
            detections = [pair for pair in calls if _get_score_key(pair[1]) in scores] or calls
            if sample := subsample_evenly(detections, _MAX_COMPARED_CALLS):
                distances = [_measure_distance(class_model, s, call, scores) for s, call in sample]
                distance = sum(distances) / len(distances)
                if distance < (best[label][0] if label in best else _MAX_DISTANCE / 2):
                    best[label] = distance, name, class_model
    for label, (_, name, _) in best.items():
        _logger.info("%s: the base is %s, which reproduces the reviewed detections", label, name)
    return {label: class_model for label, (_, _, class_model) in best.items()}

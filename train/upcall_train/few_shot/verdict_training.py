"""Train a model from examples again, on verdicts and the unreviewed audio around them."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from upcall.detection.detector import Detector
from upcall.detection.feature_extractor import compute_window_features
from upcall.errors import LabelError
from upcall.model.model import ClassModel, Model
from upcall_train.acoustics.call_extraction import LabelledChannel
from upcall_train.few_shot.audio_sampling import (
    Excerpt,
    SourceChannel,
    plan_excerpts,
    read_excerpts,
)
from upcall_train.few_shot.fitting import fit_model_labels
from upcall_train.few_shot.model_labels import (
    Candidate,
    ModelLabels,
    exclude_overlapping,
    label_segments,
)
from upcall_train.few_shot.verdict_propagation import propagate_verdicts
from upcall_train.labels import Label
from upcall_train.training.audio_cache import AudioCache
from upcall_train.training.label_outliers import format_labels
from upcall_train.training.segments import TrainingSegment
from upcall_train.util import subsample_evenly

_MIN_SCORE = 0.01
_MAX_DETECTION_COUNT = 10_000
_MAX_PROPAGATED_VERDICTS = 600
_MIN_CALL_PROBABILITY = 0.6
_MAX_BACKGROUND_PROBABILITY = 0.25
_MAX_LOG_EVIDENCE_LOSS = 2.0
_THRESHOLD_RANGE = 0.05, 0.95

_logger = logging.getLogger(__name__)


def _get_midpoint_s(label: Label) -> float:
    return (label.start_s + label.end_s) / 2


def _list_verdicts(sources: Sequence[LabelledChannel]) -> dict[SourceChannel, list[Label]]:
    return {
        SourceChannel(r.path, channel, r.channels, r.rate_hz, r.duration_s): r.calls + r.noise
        for r, channel in sources
    }


def _locate_verdicts(
    verdicts: Mapping[SourceChannel, Sequence[Label]], excerpts: Sequence[Excerpt]
) -> list[Candidate]:
    return [
        Candidate(index, replace(x, start_s=x.start_s - start_s, end_s=x.end_s - start_s))
        for index, (source, (start_s, end_s)) in enumerate((e.source, e.span) for e in excerpts)
        for x in verdicts[source]
        if start_s <= _get_midpoint_s(x) < end_s
    ]


def _detect_candidates(
    base: ClassModel, segments: Sequence[TrainingSegment]
) -> dict[Candidate, float]:
    """Return the base's best detections, with their scores."""
    detector = Detector(Model((base,)), base.profile.rate_hz, _MIN_SCORE)
    detections = [
        (Candidate(index, Label("", e.start_s, e.end_s, e.low_hz, e.high_hz)), e.score)
        for index, segment in enumerate(segments)
        for e in detector.feed(segment.read()) + detector.finish()
    ]
    return dict(sorted(detections, key=lambda pair: -pair[1])[:_MAX_DETECTION_COUNT])


def _describe_candidates(
    base: ClassModel, segments: Sequence[TrainingSegment], candidates: Sequence[Candidate]
) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """Return the base's margin and the features at the best window of each candidate."""
    rows = np.zeros((len(candidates), base.trees.feature_count), np.float32)
    margins = np.full(len(candidates), special.logit(_MIN_SCORE))
    segment_indices = np.array([candidate.segment_index for candidate in candidates])
    for segment_index in np.unique(segment_indices).tolist():
        times_s, features = compute_window_features(segments[segment_index].read(), base.profile)
        if not len(times_s):
            continue
        for index in np.flatnonzero(segment_indices == segment_index).tolist():
            offsets_s = np.abs(times_s - _get_midpoint_s(candidates[index].label))
            nearest = features[np.argsort(offsets_s)[:3]]
            window_margins = np.asarray(base.trees.predict_margins(nearest))
            rows[index], margins[index] = nearest.mean(axis=0), window_margins.max()
    return margins, rows


def _refit_class(
    base: ClassModel, segments: Sequence[TrainingSegment], verdicts: Sequence[Candidate], seed: int
) -> ClassModel:
    unreviewed = exclude_overlapping(_detect_candidates(base, segments), verdicts)
    candidates = [*verdicts, *unreviewed]
    is_accepted = np.array([verdict.label.label == base.label for verdict in verdicts])
    margins, rows = _describe_candidates(base, segments, candidates)
    reviewed = np.array(subsample_evenly(range(len(verdicts)), _MAX_PROPAGATED_VERDICTS))
    calibrated, propagated = propagate_verdicts(margins, rows, reviewed, is_accepted[reviewed])
    if calibrated.log_evidence - propagated.log_evidence > _MAX_LOG_EVIDENCE_LOSS:
        _logger.warning(
            "%s: the base's trees are kept and only its threshold is set, because its scores "
            "explain the verdicts clearly better than a new fit: review more detections",
            base.label,
        )
        boundary = margins[np.argmin(np.abs(calibrated.margins))]
        threshold = round(float(np.clip(special.expit(boundary), *_THRESHOLD_RANGE)), 4)
        return replace(base.replace_ensembles(native=None), threshold=threshold)
    probabilities = special.expit(propagated.margins)
    probabilities[: len(verdicts)] = is_accepted
    labels = ModelLabels([], [], [])
    for index, (candidate, probability) in enumerate(zip(candidates, probabilities, strict=True)):
        if probability >= _MIN_CALL_PROBABILITY:
            labels.calls.append(candidate)
        elif probability > _MAX_BACKGROUND_PROBABILITY:
            labels.doubtful.append(candidate)
        elif index < len(verdicts):
            labels.negatives.append(candidate)
    return fit_model_labels(label_segments(segments, labels), base.profile, base.label, seed)


def train_from_verdicts(sources: Sequence[LabelledChannel], base: Model, seed: int) -> Model:
    """Label the unreviewed detections of `base` from the verdicts in `sources`, and fit again."""
    [base_class] = base.classes
    label, profile = base_class.label, base_class.profile
    calls = [call for source in sources for call in source.recording.calls]
    accepted_count = sum(call.label == label for call in calls)
    if not accepted_count:
        raise LabelError(
            f"no detection was accepted as {label!r}: accept at least one, or train from a "
            "clearer example"
        )
    if relabelled := [call for call in calls if call.label != label]:
        _logger.warning(
            "These calls are used only as negatives, because the model has only the class %r:%s",
            label,
            format_labels(relabelled),
        )
    verdicts = _list_verdicts(sources)
    times_s = {source: list(map(_get_midpoint_s, labels)) for source, labels in verdicts.items()}
    with closing(AudioCache()) as audio_cache:
        planned = plan_excerpts(list(verdicts), profile, times_s)
        excerpts = read_excerpts(planned, profile, audio_cache)
        segments, located = list(excerpts.values()), _locate_verdicts(verdicts, list(excerpts))
        _logger.info("%s: extending %d verdicts to the unreviewed audio", label, len(located))
        class_model = _refit_class(base_class, segments, located, seed)
    _logger.info(
        "Unreviewed calls are model-labelled, so there are no validation figures: measure the "
        "model with `upcall evaluate` on fully labelled audio"
    )
    trained_on = {
        "recordings": len({excerpt.source.path for excerpt in excerpts}),
        "hours": round(sum(segment.duration_s for segment in segments) / 3600, 3),
        "examples": base.trained_on["examples"],
        "verdicts": len(located),
        "seed": seed,
        "base": base.id,
    }
    return Model((class_model,), trained_on=trained_on)

"""Find a built-in model that already detects the examples."""

from collections.abc import Sequence
from dataclasses import replace

from upcall.model.archive import load_model
from upcall.model.catalog import BUILT_IN
from upcall.model.model import ClassModel
from upcall_train.training.profile_search import UNSPECIFIC_MODELS
from upcall_train.training.segments import TrainingSegment
from upcall_train.training.validation import compute_validation_curve
from upcall_train.util import subsample_evenly

_MIN_EXAMPLE_RECALL = 0.75
_MIN_MATCH_RECALL = 0.6
_MAX_SEGMENT_COUNT = 40


def _compute_recall(
    class_model: ClassModel, segments: Sequence[TrainingSegment], rate_hz: int
) -> float:
    curve = compute_validation_curve(((class_model, segment) for segment in segments), rate_hz)
    return curve.get_metrics_at(class_model.threshold)["recall"]


def _covers_calls(class_model: ClassModel, segments: Sequence[TrainingSegment]) -> bool:
    """Return whether the calls' centre frequency and duration are within the model's ranges."""
    profile = class_model.profile
    return all(
        profile.low_hz <= ((call.low_hz or 0) + (call.high_hz or 0)) / 2 <= profile.high_hz
        and profile.min_duration_s / 2 <= call.end_s - call.start_s <= 2 * profile.max_duration_s
        for segment in segments
        for call in segment.calls[:1]
    )


def find_detecting_builtin(
    example_scenes: Sequence[TrainingSegment], segments: Sequence[TrainingSegment], rate_hz: int
) -> tuple[str, ClassModel] | None:
    """Return the built-in that detects the call of each scene and most matches in `segments`."""
    matched = subsample_evenly([s for s in segments if s.calls], _MAX_SEGMENT_COUNT)
    best, best_recall = None, _MIN_MATCH_RECALL
    for name in BUILT_IN:
        if name in UNSPECIFIC_MODELS:
            continue
        [builtin] = load_model(name).classes
        if builtin.profile.min_rate_hz > rate_hz or not _covers_calls(builtin, example_scenes):
            continue
        # The context stage would reject the repeated copies of an example as song.
        shape_model = replace(builtin, context=None)
        recalls = (_compute_recall(shape_model, [scene], rate_hz) for scene in example_scenes)
        if min(recalls) >= _MIN_EXAMPLE_RECALL and (
            (recall := _compute_recall(builtin, matched, rate_hz)) > best_recall
        ):
            best, best_recall = (name, builtin.replace_ensembles(native=None)), recall
    return best

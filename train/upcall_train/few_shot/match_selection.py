"""Divide the matches of a search into calls, echoes and doubtful sounds."""

import numpy as np
from numpy.typing import NDArray

from upcall_train.few_shot.model_labels import Candidate, ModelLabels
from upcall_train.few_shot.similarity_search import Matches
from upcall_train.labels import Label

MAX_CALL_COUNT = 300
_REFERENCE_COUNT = 10  # The best matches, whose median is the reference of the ratios below.
_MIN_CALL_SIMILARITY = 0.45
_CALL_SIMILARITY_RATIO = 0.6
_CALL_NOISE_RATIO = 0.9
_CALL_QUALITY_RATIO = 0.3
_DOUBT_SIMILARITY_RATIO = 0.5
_DOUBT_NOISE_RATIO = 0.7
_MAX_DOUBT_FRACTION = 0.35  # Of the audio, so that some is left as background.
_STRENGTH_EXPONENT = 0.7  # A loud call of another shape is a safer label than a faint match.
_MAX_ECHO_DELAY_IN_CALLS = 6
_MAX_ECHO_DELAY_S = 8.0
_MAX_ECHO_STRENGTH_RATIO = 0.8


def _find_echoes(matches: Matches, count: int) -> NDArray[np.bool_]:
    """Mark which of the first `count` matches closely follow a stronger one."""
    max_delay_s = min(_MAX_ECHO_DELAY_IN_CALLS * matches.duration_s, _MAX_ECHO_DELAY_S)
    is_echo = np.zeros(count, bool)
    for segment_index in np.unique(matches.segment_indices[:count]):
        members = np.flatnonzero(matches.segment_indices[:count] == segment_index)
        times_s, strengths = matches.times_s[members], matches.strengths[members]
        delays_s = times_s[:, None] - times_s
        is_weaker = strengths[:, None] < _MAX_ECHO_STRENGTH_RATIO * strengths
        is_echo[members] = ((delays_s > 0) & (delays_s < max_delay_s) & is_weaker).any(axis=1)
    return is_echo


def select_matches(matches: Matches, searched_s: float) -> ModelLabels:
    """Label the clear matches as calls. A match that could be a call is never background."""
    similarities = matches.similarities
    min_similarity = max(matches.noise_similarity, _MIN_CALL_SIMILARITY)
    significant = similarities[similarities > min_similarity]
    if not len(significant):
        return ModelLabels([], [], [])
    reference = float(np.median(significant[:_REFERENCE_COUNT]))
    min_doubt = min(
        _DOUBT_NOISE_RATIO * matches.noise_similarity, _DOUBT_SIMILARITY_RATIO * reference
    )
    max_count = int(_MAX_DOUBT_FRACTION * searched_s / matches.duration_s)
    count = min(int(np.sum(similarities > min_doubt)), max_count)
    count = max(count, len(significant))
    is_echo = _find_echoes(matches, count)
    qualities = similarities[:count] * matches.strengths[:count] ** _STRENGTH_EXPONENT
    is_eligible = ~is_echo & (
        similarities[:count]
        > max(_CALL_NOISE_RATIO * matches.noise_similarity, _CALL_SIMILARITY_RATIO * reference)
    )
    ranked = [index for index in np.argsort(-qualities, kind="stable") if is_eligible[index]]
    min_quality = _CALL_QUALITY_RATIO * np.median(qualities[ranked[:_REFERENCE_COUNT] or [0]])
    is_call = np.zeros(count, bool)
    is_call[[index for index in ranked[:MAX_CALL_COUNT] if qualities[index] >= min_quality]] = True

    def list_candidates(mask: NDArray[np.bool_]) -> list[Candidate]:
        half_s = matches.duration_s / 2
        return [
            Candidate(int(index), Label("", time_s - half_s, time_s + half_s, *matches.band))
            for index, time_s in zip(
                matches.segment_indices[:count][mask],
                matches.times_s[:count][mask].tolist(),
                strict=True,
            )
        ]

    return ModelLabels(*map(list_candidates, (is_call, ~is_call & ~is_echo, is_echo)))

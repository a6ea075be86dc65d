"""Select the recordings that a class is trained on: by label coverage, and by sample rate."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median_high

from upcall.model.profile import USABLE_BANDWIDTH
from upcall.util.intervals import merge_spans
from upcall_train.acoustics.band_estimation import estimate_call_band
from upcall_train.acoustics.call_extraction import LabelledChannel
from upcall_train.acoustics.stft import Band
from upcall_train.dataset.label_directory import create_directory_finder

_logger = logging.getLogger(__name__)


def split_by_label_coverage(
    sources: Sequence[LabelledChannel], label: str, directories: Sequence[Path]
) -> tuple[list[LabelledChannel], list[LabelledChannel]]:
    """Return the sources that were labelled for `label`, and the others' labelled spans.

    A directory with calls of other classes only may contain unlabelled calls of this class.
    """
    find_directory = create_directory_finder({directory.absolute() for directory in directories})
    keys = [find_directory(source.recording.path.absolute().parent) for source in sources]
    classes: dict[Path | None, set[str]] = defaultdict(set)
    for key, source in zip(keys, sources, strict=True):
        classes[key].update(call.label for call in source.recording.calls)
    covered, negative_sources = [], []
    for key, (recording, channel) in zip(keys, sources, strict=True):
        if label in classes[key] or not classes[key] or recording.is_clip:
            covered.append(LabelledChannel(recording, channel))
        elif spans := merge_spans((x.start_s, x.end_s) for x in recording.calls + recording.noise):
            negative_sources.append(LabelledChannel(replace(recording, reviewed=spans), channel))
    return covered, negative_sources


def find_min_rate(sources: Sequence[LabelledChannel], label: str, band: Band | None) -> float:
    """Return the rate in Hz that the calls' band needs, at most that of the median call."""
    rates_hz = [r.rate_hz for r, _ in sources for call in r.calls if call.label == label]
    median_hz = median_high(rates_hz)
    if all(recording.rate_hz >= median_hz for recording, _ in sources):
        return median_hz
    band = band or estimate_call_band(
        [s for s in sources if s.recording.rate_hz >= median_hz], label
    )
    return min(band[1] / USABLE_BANDWIDTH, median_hz)


def exclude_low_rates(
    sources: Sequence[LabelledChannel], label: str, min_rate_hz: float
) -> list[LabelledChannel]:
    if excluded := sorted({r.path for r, _ in sources if r.rate_hz < min_rate_hz}):
        _logger.warning(
            "%s: %d recordings are excluded, because their sample rate is below %.0f Hz:\n  %s",
            label,
            len(excluded),
            min_rate_hz,
            "\n  ".join(map(str, excluded)),
        )
    return [source for source in sources if source.recording.rate_hz >= min_rate_hz]

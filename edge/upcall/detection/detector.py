"""Convert a stream of samples to events, in bounded memory."""

import logging
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from upcall.audio.samples import convert_samples
from upcall.detection.noise import NoiseMeter
from upcall.detection.preprocessor import Plan, Preprocessor, plan_preprocessing
from upcall.errors import UpcallError
from upcall.events.event import Event
from upcall.events.levels import DBFS, calibrate_level
from upcall.model.archive import ModelSources, load_model
from upcall.model.model import ClassModel, Model
from upcall_ext import kernels
from upcall_ext.parameters import Candidate, SpectrogramConfig

_KERNEL_DTYPES = (np.dtype(np.int16), np.dtype(np.float32))
_get_start_s = attrgetter("start_s")
_get_sort_key = attrgetter("start_s", "end_s", "label", "score")

_logger = logging.getLogger(__name__)


def select_classes(model: Model, rate_hz: float) -> list[ClassModel]:
    """Return the classes that audio at `rate_hz` can hold. Raises AudioError if there is none."""
    lowest = min((each.profile for each in model.classes), key=attrgetter("min_rate_hz"))
    plan_preprocessing(rate_hz, lowest, None)
    return [each for each in model.classes if each.profile.min_rate_hz <= rate_hz]


def warn_of_skipped_classes(model: Model, rate_hz: float) -> None:
    if skipped := [each for each in model.classes if each.profile.min_rate_hz > rate_hz]:
        needs = ", ".join(f"{each.label} (needs {each.profile.min_rate_hz} Hz)" for each in skipped)
        _logger.warning("Audio at %g Hz is not analysed for %s", rate_hz, needs)


class _ClassStream:
    """One class's kernel, and its events that are not yet due."""

    def __init__(self, class_model: ClassModel, threshold: float) -> None:
        self.class_model, self._threshold = class_model, threshold
        self.latency_s = class_model.latency_s
        self.pending: list[Event] = []
        # Slightly low, because the threshold applies to the score after rounding.
        min_score = threshold - 1e-6
        min_margin = math.log(min_score / (1 - min_score)) - 1e-4 if min_score > 0 else -math.inf
        self.kernel = class_model.create_kernel(min_margin)

    def queue_events(self, min_start_s: float, max_end_s: float) -> None:
        """Convert the kernel's new candidates to events within these limits."""
        if not (candidates := self.kernel.pop_results()):
            return
        profile = self.class_model.profile
        hop_s, first_hz, bin_hz = profile.hop_s, profile.first_bin_hz, profile.bin_hz
        for candidate in candidates:
            score = round(0.5 + 0.5 * math.tanh(candidate.margin / 2), 6)
            if score >= self._threshold:
                level_db = self._compute_level_dbfs(candidate)
                event = Event(
                    start_s=round(max(candidate.start_column * hop_s, min_start_s), 4),
                    end_s=round(min(candidate.end_column * hop_s, max_end_s), 4),
                    low_hz=round(first_hz + candidate.low_bin * bin_hz, 2),
                    high_hz=round(first_hz + candidate.high_bin * bin_hz, 2),
                    label=self.class_model.label,
                    score=score,
                    # Adding 0.0 turns -0.0, which the log cannot store, into 0.0.
                    snr_db=round(10 * math.log10(candidate.snr), 1) + 0.0,
                    track=tuple([round(first_hz + b * bin_hz, 1) for b in candidate.track_bins]),
                    level_db=level_db,
                    level_unit="" if level_db is None else DBFS,
                )
                self.pending.append(event)
        self.pending.sort(key=_get_sort_key)

    def _compute_level_dbfs(self, candidate: Candidate) -> float | None:
        if self.class_model.denoiser or not candidate.relative_power:  # Denoising changes levels.
            return None
        power = candidate.relative_power * self.class_model.profile.power_scale
        return calibrate_level(candidate.peak_db + 10 * math.log10(power), None)


class Detector:
    """Finds calls in one channel. Any chunking of the samples gives the same events.

    Each class emits its events in order of their start, its own `latency_s` after it. `threshold`
    replaces the model's, for all classes or by label. Times count `start_sample` as already past.
    `thresholds` lists the classes that are analysed: those that need a higher rate are skipped,
    with a warning unless `quiet`. With `measures_noise`, `noise_meters` has a meter for each
    label, which grows until the caller discards its blocks.
    """

    def __init__(
        self,
        model: ModelSources,
        rate_hz: float,
        threshold: float | Mapping[str, float] | None = None,
        start_sample: int = 0,
        *,
        quiet: bool = False,
        measures_noise: bool = False,
    ) -> None:
        self.model, self.rate_hz = load_model(model), rate_hz
        thresholds = self.model.resolve_thresholds(threshold)
        classes = select_classes(self.model, rate_hz)
        if not quiet:
            warn_of_skipped_classes(self.model, rate_hz)
        self.thresholds = {each.label: thresholds[each.label] for each in classes}
        self._streams = [_ClassStream(each, thresholds[each.label]) for each in classes]
        self.latencies_s = {each.label: each.latency_s for each in classes}
        self.noise_meters = {each.label: NoiseMeter(each) for each in classes if measures_noise}
        # The kernels and the meters that share each spectrogram.
        groups: defaultdict[tuple[Plan, SpectrogramConfig], tuple[list[Any], list[Any]]]
        groups = defaultdict(lambda: ([], []))
        for stream, each in zip(self._streams, classes, strict=True):
            config = each.profile.window_config.spectrogram
            plan = plan_preprocessing(rate_hz, each.profile, each.denoiser)
            groups[plan, config][0].append(stream.kernel)
            if measures_noise:
                raw_plan = plan_preprocessing(rate_hz, each.profile, None)
                groups[raw_plan, config][1].append(self.noise_meters[each.label].kernel)
        self._preprocessor = Preprocessor(plan for plan, _ in groups)
        self._buffers = [
            (
                self._preprocessor.node_indices[plan],
                kernels.detector.SpectrogramBuffer(config, *readers),
            )
            for (plan, config), readers in groups.items()
        ]
        self.reset(start_sample)

    def reset(self, start_sample: int = 0) -> None:
        """Discard all audio and pending events. The next sample has the index `start_sample`."""
        if start_sample < 0:
            raise UpcallError(f"start_sample must be at least 0, got {start_sample}")
        for meter in self.noise_meters.values():
            meter.discard_before(math.inf)
        self._restart_stream(start_sample)

    def _restart_stream(self, start_sample: int) -> None:
        self._position, self._start_s = start_sample, start_sample / self.rate_hz
        self._has_pending = False
        first_samples = self._preprocessor.reset(start_sample)
        for node, buffer in self._buffers:
            buffer.reset(first_samples[node])
        for stream in self._streams:
            stream.pending = []

    def feed(self, samples: ArrayLike) -> list[Event]:
        """Process the next samples, integer or float, and return the events that are now due."""
        block: Any = samples
        if type(block) is not np.ndarray or block.ndim != 1 or block.dtype not in _KERNEL_DTYPES:
            block = convert_samples(block)
        self._position += len(block)
        outputs = self._preprocessor.feed(block)
        for node, buffer in self._buffers:
            if buffer.feed(outputs[node]):
                self._has_pending = True
        return self._pop_events(self._position / self.rate_hz) if self._has_pending else []

    def finish(self) -> list[Event]:
        """End the stream and return the remaining events. The next samples begin a new one."""
        outputs = self._preprocessor.finish()
        for node, buffer in self._buffers:
            buffer.feed(outputs[node])
            buffer.finish()
        events = self._pop_events(math.inf)
        self._restart_stream(0)
        return events

    def _pop_events(self, now_s: float) -> list[Event]:
        """Return the events whose latency has passed, so that no earlier one can still come."""
        events: list[Event] = []
        self._has_pending = False
        for stream in self._streams:
            stream.queue_events(self._start_s, self._position / self.rate_hz)
            if pending := stream.pending:
                due_count = bisect_right(pending, now_s - stream.latency_s, key=_get_start_s)
                events += pending[:due_count]
                del pending[:due_count]
                self._has_pending |= bool(pending)
        if len(events) > 1:  # By due time, which does not depend on the chunking.
            events.sort(key=lambda event: event.start_s + self.latencies_s[event.label])
        return events

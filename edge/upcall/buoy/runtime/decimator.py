"""Run a detector's first resampling step ahead of it, so that history is kept at the lower rate."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upcall.audio.resampler import Resampler
from upcall.buoy.runtime.clip_encoder import PASSBAND_FRACTION, get_analysis_rate_hz
from upcall.detection.audio_history import AudioHistory
from upcall.detection.detector import select_classes
from upcall.detection.preprocessor import ResamplingStep, plan_preprocessing
from upcall.model.model import Model

_TAIL_S = 0.1  # Longer than the delay of resampling down and up again.


def find_shared_step(model: Model, rate_hz: int) -> ResamplingStep | None:
    """Return the first step of every class, if it keeps the clips' band and changes no event."""
    profiles = [each.profile for each in select_classes(model, rate_hz)]
    plans = [plan_preprocessing(rate_hz, profile, None) for profile in profiles]
    step = plans[0][0] if plans[0] else None
    if not isinstance(step, ResamplingStep):
        return None
    is_shared = step.passband_hz >= PASSBAND_FRACTION * get_analysis_rate_hz(model) and all(
        step.output_rate_hz >= profile.min_rate_hz
        and plan == (step, *plan_preprocessing(step.output_rate_hz, profile, None))
        for profile, plan in zip(profiles, plans, strict=True)
    )
    return step if is_shared else None


class Decimator:
    """Applies `step` to a stream at `rate_hz`. Without one, the samples pass unchanged."""

    def __init__(self, step: ResamplingStep | None, rate_hz: int) -> None:
        self.step = step
        self.output_rate_hz = step.output_rate_hz if step else rate_hz
        self._resampler = Resampler(*step) if step else None
        self._tail = AudioHistory()
        self._tail.capacity = round(_TAIL_S * rate_hz)

    @property
    def input_end(self) -> int:
        """The index after the last input sample."""
        return self._tail.end

    def reset(self, start_sample: int) -> int:
        """Restart at the input index `start_sample`, and return the index of the first output."""
        self._tail.reset(start_sample)
        return self._resampler.reset(start_sample) if self._resampler else start_sample

    def feed(self, samples: NDArray[Any]) -> NDArray[Any]:
        self._tail.append(samples)
        return self._resampler.feed(samples) if self._resampler else samples

    def restore_input(self, history: AudioHistory) -> tuple[int, Iterable[NDArray[Any]]]:
        """Return a start index and the input since then, band-limited as `history` of it is."""
        if not self.step:
            return history.start, list(history.blocks)
        upsampler = Resampler(self.output_rate_hz, self.step.input_rate_hz, self.step.passband_hz)
        start = upsampler.reset(history.start)
        if start >= self._tail.start:
            return self._tail.start, list(self._tail.blocks)
        return start, self._upsample_blocks(upsampler, start, list(history.blocks))

    def _upsample_blocks(
        self, upsampler: Resampler, position: int, blocks: list[NDArray[Any]]
    ) -> Iterator[NDArray[Any]]:
        for block in blocks:
            samples: NDArray[Any] = upsampler.feed(block)
            position += len(samples)
            if self._tail.blocks[0].dtype == np.int16:  # A history holds only one type.
                scaled = np.nan_to_num(samples) * 32768
                samples = scaled.round().clip(-32768, 32767).astype(np.int16)
            yield samples
        yield self._tail.read(position, self._tail.end)

"""Resample and denoise, in training and in detection alike, sharing stages among classes.

A class's stages depend only on the input rate and its own profile, so its samples are the same
alone or with other classes.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from upcall.audio.samples import convert_to_float
from upcall.errors import AudioError
from upcall.model.profile import MAX_RATE_HZ, USABLE_BANDWIDTH, AnalysisProfile

if TYPE_CHECKING:
    from upcall.denoising import Denoiser

# Intermediate rates. Each preserves half of its usable band, which keeps its filter short.
_CASCADE_RATES_HZ = (4000, 1000, 500, 250)
_MIN_DECIMATION = 4  # An intermediate rate costs more than it saves below this ratio.


class ResamplingStep(NamedTuple):
    input_rate_hz: int
    output_rate_hz: int
    passband_hz: float


class DenoisingStep(NamedTuple):
    denoiser: "Denoiser"
    rate_hz: int


type Plan = tuple[ResamplingStep | DenoisingStep, ...]


def plan_preprocessing(
    rate_hz: float, profile: AnalysisProfile, denoiser: "Denoiser | None"
) -> Plan:
    """Return the steps from audio at `rate_hz` to the samples that `profile` analyses."""
    if not (0 < rate_hz <= MAX_RATE_HZ and rate_hz == int(rate_hz)):
        raise AudioError(f"rate_hz must be an integer from 1 to {MAX_RATE_HZ}, got {rate_hz}")
    if rate_hz < profile.min_rate_hz:
        raise AudioError(
            f"a sample rate of {rate_hz:g} Hz is too low for a model that analyses up to "
            f"{profile.top_hz:.0f} Hz: use audio of at least {profile.min_rate_hz} Hz, or a model "
            "for a lower band"
        )
    steps: list[ResamplingStep | DenoisingStep] = []
    current_hz = int(rate_hz)
    for next_hz in _CASCADE_RATES_HZ if profile.resampling == "cascade" else ():
        passband_hz = USABLE_BANDWIDTH * next_hz / 2
        is_sufficient = next_hz >= profile.rate_hz and passband_hz >= profile.passband_hz
        if is_sufficient and current_hz >= _MIN_DECIMATION * next_hz:
            steps.append(ResamplingStep(current_hz, next_hz, passband_hz))
            current_hz = next_hz
    if current_hz != profile.rate_hz:
        passband_hz = min(profile.passband_hz, USABLE_BANDWIDTH * current_hz)
        steps.append(ResamplingStep(current_hz, profile.rate_hz, passband_hz))
    if denoiser:
        steps.append(DenoisingStep(denoiser, profile.rate_hz))
    return tuple(steps)


class _Stage(Protocol):
    def reset(self, start_sample: int) -> int: ...
    def feed(self, samples: NDArray[Any]) -> NDArray[np.float32]: ...
    def finish(self) -> NDArray[np.float32]: ...


class _DenoisingStage:
    def __init__(self, step: DenoisingStep) -> None:
        from upcall.denoising import DenoisingStream

        self._stream = DenoisingStream(step.denoiser, step.rate_hz)

    def reset(self, start_sample: int) -> int:
        self._stream.reset(start_sample)
        return start_sample

    def feed(self, samples: NDArray[Any]) -> NDArray[np.float32]:
        return self._stream.feed(convert_to_float(samples))

    def finish(self) -> NDArray[np.float32]:
        return self._stream.finish()


def _create_stage(step: ResamplingStep | DenoisingStep) -> _Stage:
    if isinstance(step, DenoisingStep):
        return _DenoisingStage(step)
    from upcall.audio.resampler import Resampler

    return Resampler(*step)


class Preprocessor:
    """Runs several plans as a tree, in which a common prefix is computed once.

    Each method returns one value per node of the tree. `node_indices` maps a plan to its node.
    """

    def __init__(self, plans: Iterable[Plan]) -> None:
        self.node_indices: dict[Plan, int] = {(): 0}
        self._stages: list[tuple[int, _Stage]] = []  # Each with the index of its input node.
        for plan in plans:
            for length, step in enumerate(plan, 1):
                if plan[:length] not in self.node_indices:
                    self._stages.append(
                        (self.node_indices[plan[: length - 1]], _create_stage(step))
                    )
                    self.node_indices[plan[:length]] = len(self._stages)

    def reset(self, start_sample: int = 0) -> list[int]:
        """Discard all state, and return the index of each node's first sample."""
        indices = [start_sample]
        for parent, stage in self._stages:
            indices.append(stage.reset(indices[parent]))
        return indices

    def feed(self, samples: NDArray[Any]) -> list[NDArray[Any]]:
        outputs = [samples]
        for parent, stage in self._stages:
            outputs.append(stage.feed(outputs[parent]))
        return outputs

    def finish(self) -> list[NDArray[np.float32]]:
        """Return the samples still buffered. Only a denoiser, which comes last, has any."""
        return [np.empty(0, np.float32), *(stage.finish() for _, stage in self._stages)]

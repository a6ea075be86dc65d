"""Short FLAC clips, at a rate no higher than the calls need."""

import io
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from upcall.audio.resampler import Resampler
from upcall.buoy.log.records import Clip
from upcall.model.model import Model

# The audio before and after a call, which shows whether it is a unit of a song. No detection waits
# for TRAIL_S: the clip is cut from what the detector's lookahead has already received.
LEAD_S = 8
TRAIL_S = 3
PASSBAND_FRACTION = 0.4  # Of the clip's rate.


def get_analysis_rate_hz(model: Model) -> int:
    return max(class_model.profile.rate_hz for class_model in model.classes)


class ClipEncoder:
    """Encodes samples at `rate_hz`, which may have been decimated from `source_rate_hz`."""

    def __init__(self, model: Model, rate_hz: int, source_rate_hz: int) -> None:
        analysis_hz = get_analysis_rate_hz(model)
        self._rate_hz = rate_hz
        self._resampler = None
        if source_rate_hz > 2 * analysis_hz:
            self._rate_hz = analysis_hz
            self._resampler = Resampler(rate_hz, analysis_hz, PASSBAND_FRACTION * analysis_hz)

    def encode(self, samples: NDArray[Any], start_sample: int) -> Clip:
        if self._resampler:
            start_sample = self._resampler.reset(start_sample)
            samples = self._resampler.feed(samples)
            first_valid = int(np.isfinite(samples).argmax())
            samples, start_sample = samples[first_valid:], start_sample + first_valid
        subtype = "PCM_16" if samples.dtype == np.int16 else "PCM_24"
        if subtype == "PCM_24":
            samples = np.nan_to_num(samples)
        flac = io.BytesIO()
        with soundfile.SoundFile(flac, "w", self._rate_hz, 1, subtype, format="FLAC") as sound:
            sound.write(samples)
        return Clip(flac.getvalue(), start_sample / self._rate_hz)

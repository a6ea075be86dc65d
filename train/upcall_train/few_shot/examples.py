"""Read example clips, and resample their calls for the analysis."""

import logging
import os
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from upcall.audio import Recording
from upcall.errors import AudioError
from upcall.model.profile import USABLE_BANDWIDTH
from upcall_train.acoustics.stft import Band, Samples
from upcall_train.acoustics.waveform import Sound
from upcall_train.few_shot.call_localization import MIN_SAMPLE_COUNT, localize_call

MAX_CLIP_S = 150.0
_MAX_CLIP_SAMPLES = 2**22
_MIN_BAND_POWER_FRACTION = 1e-3

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Example:
    """A clip's call without its noise. `sound` spans the whole clip, at `rate_hz`."""

    path: Path
    sound: Sound
    rate_hz: int
    snr_db: float

    @property
    def duration_s(self) -> float:
        return (self.sound.end - self.sound.start) / self.rate_hz

    def resample_call(self, rate_hz: int) -> Sound:
        """Return the call and a margin of half its duration, at `rate_hz`."""
        sound, ratio = self.sound, rate_hz / self.rate_hz
        margin = (sound.end - sound.start) // 2
        samples = np.pad(sound.samples, margin)[sound.start : sound.end + 2 * margin]
        start = round(margin * ratio)
        end = start + max(round((sound.end - sound.start) * ratio), 1)
        return Sound(_resample(samples, self.rate_hz, rate_hz), start, end, sound.band)


def _resample(samples: Samples, source_rate_hz: int, target_rate_hz: int) -> Samples:
    ratio = Fraction(target_rate_hz, source_rate_hz).limit_denominator(20_000)
    resampled = signal.resample_poly(samples, ratio.numerator, ratio.denominator, padtype="mean")
    return np.asarray(resampled, np.float32)


def _read_clip(path: Path, channel: int | None) -> tuple[Samples, int]:
    """Return `channel`, or the loudest channel if the clip has no such channel."""
    with Recording(path) as clip:
        max_duration_s = min(MAX_CLIP_S, _MAX_CLIP_SAMPLES / clip.rate_hz)
        if clip.duration_s > max_duration_s:
            raise AudioError(
                f"{path}: an example must last at most {max_duration_s:.0f} s, got "
                f"{clip.duration_s:.0f} s: cut it to one call and a few seconds on each side"
            )
        channels = np.nan_to_num(clip.read(), posinf=0, neginf=0)
    index = channel - 1 if channel and channel <= clip.channels else channels.std(axis=0).argmax()
    samples = channels[:, index]
    if samples.min() == samples.max():
        raise AudioError(f"{path}: the example is silent: export the clip again")
    return samples - samples.mean(), clip.rate_hz


def read_example(
    path: str | os.PathLike[str],
    site_rate_hz: int,
    site_noise: NDArray[np.float32],
    band_hz: Band | None = None,
    channel: int | None = None,
) -> Example:
    """Find the call in a clip. `site_noise` is the searched audio's spectrum, 0 Hz to Nyquist."""
    path = Path(path)
    samples, clip_rate_hz = _read_clip(path, channel)
    rate_hz = min(clip_rate_hz, site_rate_hz)
    resampled = _resample(samples, clip_rate_hz, rate_hz)
    if len(resampled) < MIN_SAMPLE_COUNT:
        raise AudioError(
            f"{path}: an example must last at least {MIN_SAMPLE_COUNT / rate_hz:g} s, got "
            f"{len(samples) / clip_rate_hz:g} s: include some audio on each side of the call"
        )
    site_noise = site_noise[: max(round(len(site_noise) * rate_hz / site_rate_hz), 2)]
    found = localize_call(resampled, rate_hz, band_hz, site_noise)
    if not found or resampled.var() < _MIN_BAND_POWER_FRACTION * samples.var():
        unresampled = localize_call(samples, clip_rate_hz, band_hz)
        if unresampled and unresampled[0].band[0] > USABLE_BANDWIDTH * site_rate_hz:
            low_hz, high_hz = unresampled[0].band
            raise AudioError(
                f"{path}: the call is at {low_hz:.0f} to {high_hz:.0f} Hz, which recordings at "
                f"{site_rate_hz} Hz cannot contain: use audio at {high_hz / USABLE_BANDWIDTH:.0f} "
                "Hz or more"
            )
    if not found:
        raise AudioError(
            f"{path}: no sound is clearly above the noise: use a clearer call, with some "
            "audio on each side, or set --band"
        )
    sound, snr_db = found
    _logger.info(
        "%s: the call is at %.2f to %.2f s and %.0f to %.0f Hz, with an SNR of %.0f dB",
        path, sound.start / rate_hz, sound.end / rate_hz, *sound.band, snr_db,
    )  # fmt: skip
    return Example(path, sound, rate_hz, snr_db)

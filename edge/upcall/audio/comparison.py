"""Test whether two recordings hold the same audio."""

import zlib

import numpy as np
from numpy.typing import NDArray

from upcall.audio.recording import Recording
from upcall.audio.samples import convert_to_float
from upcall.errors import AudioError

_PROBE_FRAMES = 256
_EXCERPT_S = 4
_MAX_SPECTRUM_BINS = 4096
_PASSBAND = 0.4  # The fraction of the sample rate that any resampler preserves.
_MIN_SPECTRUM_BINS = 128
_MIN_PHASE_CORRELATION = 0.9


def compute_fingerprint(audio: Recording) -> int | None:
    """Hash the first frames or, if those are constant, the middle ones. None means both are."""
    for start in (0, audio.frames // 2):
        try:
            probe = audio.read(start, start + _PROBE_FRAMES).tobytes()
        except AudioError:
            continue
        frame_bytes = 4 * audio.channels
        if probe[frame_bytes:] != probe[:-frame_bytes]:
            return zlib.crc32(probe) << 32 | zlib.adler32(probe)
    return None


def compute_digest(audio: Recording, start: int, stop: int) -> bytes:
    """Hash the values of frames `start` to `stop`, independently of their encoding."""
    import hashlib  # It loads OpenSSL, which most scans do not need.

    digest = hashlib.sha256()
    for block in audio.read_blocks(start, stop):
        digest.update(convert_to_float(block).tobytes())
    return digest.digest()


def find_repetition(audio: Recording, later: Recording, start: int, stop: int) -> int | None:
    """Return the frame of `audio`, from `start` to `stop`, from which `later` repeats it.

    The two must be identical from there until either ends.
    """
    start, frame_bytes = max(start, 0), 4 * audio.channels
    probe = later.read(0, _PROBE_FRAMES).tobytes()
    offset = audio.read(start, stop + _PROBE_FRAMES).tobytes().find(probe)
    if offset < 0 or offset % frame_bytes or probe[frame_bytes:] == probe[:-frame_bytes]:
        return None
    frame = start + offset // frame_bytes
    length = min(audio.frames - frame, later.frames)
    is_equal = compute_digest(audio, frame, frame + length) == compute_digest(later, 0, length)
    return frame if is_equal else None


def compute_phase_spectrum(audio: Recording, centre_s: int) -> NDArray[np.complex128]:
    """Return the phases of an excerpt of the first channel, in bins that fit any sample rate."""
    start, length = (centre_s - _EXCERPT_S // 2) * audio.rate_hz, _EXCERPT_S * audio.rate_hz
    samples = np.nan_to_num(audio.read(start, start + length)[:, 0]).astype(np.float64)
    if len(samples) < length:
        return np.empty(0, np.complex128)
    spectrum = np.fft.rfft((samples - samples.mean()) * np.hanning(length))
    return np.asarray(np.sign(spectrum[1 : min(int(_PASSBAND * length), _MAX_SPECTRUM_BINS)]))


def match_phase_spectra(first: NDArray[np.complex128], second: NDArray[np.complex128]) -> bool:
    """Return whether one excerpt is the other after a change of rate, depth, gain or delay."""
    if (bin_count := min(len(first), len(second))) < _MIN_SPECTRUM_BINS:
        return False
    cross_spectrum = first[:bin_count] * second[:bin_count].conj()
    correlations = np.abs(np.fft.fft(cross_spectrum, 8 * _MAX_SPECTRUM_BINS)) / bin_count
    return bool(correlations.max() >= _MIN_PHASE_CORRELATION)

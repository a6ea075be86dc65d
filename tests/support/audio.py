"""Synthetic up-calls, and a detector run over them."""

from pathlib import Path

import numpy as np
import soundfile

from upcall import Detector

RATE_HZ = 2000
CALL_THRESHOLD = 0.6  # Separates the calls of `generate_audio` from its noise.


def run_detector(model, samples, rate_hz=RATE_HZ, **options):
    detector = Detector(model, rate_hz, **options)
    return detector.feed(samples) + detector.finish()


def generate_audio(duration_s, starts_s=(), rate_hz=RATE_HZ, seed=0):
    """Return int16 noise with a 1 s up-call of random amplitude at each of `starts_s`."""
    rng = np.random.default_rng(seed)
    samples = rng.normal(0, 300, round(duration_s * rate_hz))
    time_s = np.arange(rate_hz) / rate_hz
    call = np.sin(2 * np.pi * (95 * time_s + 32 * time_s**3)) * np.sin(np.pi * time_s) ** 0.5
    for start_s in starts_s:
        start = round(start_s * rate_hz)
        samples[start : start + rate_hz] += rng.uniform(400, 1200) * call
    return samples.astype(np.int16)


def generate_sweeps(starts_s, duration_s, snr_db=12, length_s=1.0, seed=0, rate_hz=RATE_HZ):
    """Return float32 linear sweeps from 100 to 200 Hz in white noise, at an exact SNR.

    `snr_db` is the SNR within that band at RATE_HZ, where it holds 0.1 of the noise power.
    """
    samples = np.random.default_rng(seed).normal(size=round(duration_s * rate_hz))
    time_s = np.arange(round(length_s * rate_hz)) / rate_hz
    amplitude = np.sqrt(0.2 * 10 ** (snr_db / 10))
    call = amplitude * np.sin(2 * np.pi * (100 * time_s + 50 * time_s**2 / length_s))
    for start_s in starts_s:
        samples[round(start_s * rate_hz) :][: len(call)] += call
    return (samples / 1000).astype(np.float32)


def write_audio(path, samples, rate_hz=RATE_HZ, subtype=None):
    """Write an audio file, creating its directory, and return `path` as a string."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate_hz, subtype)
    return str(path)


def split_samples(samples, block_frames):
    return [samples[start : start + block_frames] for start in range(0, len(samples), block_frames)]

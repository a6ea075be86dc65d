"""Write labelled directories of synthetic calls in white noise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import soundfile


class CallType(NamedTuple):
    waveform: Callable  # Of an array of times in seconds.
    duration_s: float


def create_sweep(start_hz, end_hz, duration_s):
    slope = (end_hz - start_hz) / duration_s
    return CallType(lambda t: np.sin(2 * np.pi * (start_hz + slope * t / 2) * t), duration_s)


def create_pulse_train(carrier_hz, duration_s, pulse_count=6):
    def compute_waveform(t):
        envelope = np.exp(-8 * (pulse_count * t / duration_s % 1))
        return 2 * np.sin(2 * np.pi * carrier_hz * t) * envelope

    return CallType(compute_waveform, duration_s)


def write_recording(directory, rate_hz, duration_s, sounds, seed=0):
    """Write a.wav and labels.csv, without frequency bounds.

    Each sound is (start_s, call type, label or None, gain). A gain of 1 is a clear call.
    """
    samples = np.random.default_rng(seed).normal(size=round(duration_s * rate_hz))
    rows = ["file,start_s,end_s,label"]
    for start_s, (waveform, call_s), label, gain in sounds:
        call = waveform(np.arange(round(call_s * rate_hz)) / rate_hz)
        samples[round(start_s * rate_hz) :][: len(call)] += gain * 60 * call / np.sqrt(len(call))
        if label:
            rows.append(f"a.wav,{start_s:.3f},{start_s + call_s:.3f},{label}")
    directory.mkdir(parents=True)
    soundfile.write(directory / "a.wav", samples / 50, rate_hz)
    (directory / "labels.csv").write_text("\n".join(rows) + "\n")
    return directory


def write_calls(directory, rate_hz, call_types, count=16, seed=0, spacing=6):
    """Write `count` calls of each type in turn, about `spacing` call durations apart."""
    rng = np.random.default_rng([seed, 1])
    interval_s = spacing * max(call_type.duration_s for call_type in call_types.values())
    sounds = [
        ((index + rng.uniform(0.4, 0.6)) * interval_s, call_type, label, 1)
        for index, (label, call_type) in enumerate(count * list(call_types.items()))
    ]
    return write_recording(directory, rate_hz, (len(sounds) + 1) * interval_s, sounds, seed)


def write_train_and_test(parent, rate_hz, call_types, **options):
    return [
        write_calls(parent / name, rate_hz, call_types, seed=seed, **options)
        for seed, name in enumerate(("train", "test"))
    ]

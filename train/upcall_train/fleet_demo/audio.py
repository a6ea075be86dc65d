"""Simulated hydrophone audio, and its delivery to a pipe in real time."""

import itertools
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import IO

import numpy as np

from upcall_train.simulation.ocean_noise import generate_ocean_noise
from upcall_train.simulation.scene import Scene
from upcall_train.simulation.species import SPECIES

RATE_HZ = 2000
_BYTES_PER_S = 2 * RATE_HZ
_BLOCK_S = 0.1
_CALL_EXCESS_DB = 14  # Above the energy at which a call becomes visible.


def synthesize_audio(seed: int, duration_s: int, call_times_s: Iterable[float]) -> bytes:
    """Return int16 samples of ocean noise, with an up-call that starts at each time."""
    rng, species = np.random.default_rng(seed), SPECIES["right-whale"]
    scene = Scene(generate_ocean_noise(rng, duration_s * RATE_HZ, RATE_HZ), RATE_HZ, 1024)
    for start_s in call_times_s:
        call = species.synthesize_call(rng, RATE_HZ)
        scene.add_at_energy(call, start_s, species.visible_db + _CALL_EXCESS_DB)
    peak = abs(scene.samples).max()
    return bytes((scene.samples * (16_000 / peak)).astype("<i2").data)


def stream_audio(audio: bytes, pipe: IO[bytes], stop_event: threading.Event) -> None:
    """Repeat `audio`, writing each block when it ends, until `stop_event` or a closed pipe."""
    start_s, block_bytes = time.monotonic(), round(_BLOCK_S * _BYTES_PER_S)
    with suppress(BrokenPipeError, ValueError):  # ValueError: shutdown has closed this end.
        for index in itertools.count():
            if stop_event.wait(start_s + (index + 1) * _BLOCK_S - time.monotonic()):
                return
            offset = index * block_bytes % len(audio)
            pipe.write(audio[offset : offset + block_bytes])

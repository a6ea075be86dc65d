"""One recording in which every North Atlantic species calls in its natural pattern."""

from dataclasses import replace

import numpy as np

from upcall_train.acoustics.stft import Samples
from upcall_train.labels import Label
from upcall_train.simulation.ocean_noise import generate_ocean_noise
from upcall_train.simulation.scene import Scene
from upcall_train.simulation.species import SPECIES

RATE_HZ = 2000
_DURATION_S = 900
_EXCESS_DB = 12  # Above the energy at which a call becomes visible.
_BOUTS_S = {
    "humpback": (0, 180),
    "right-whale": (150, 900),
    "minke": (200, 900),
    "sei": (240, 900),
    "fin": (0, 450),
    "blue": (400, 900),
}


def synthesize_chorus(seed: int) -> tuple[Samples, list[Label]]:
    rng = np.random.default_rng(seed)
    scene = Scene(generate_ocean_noise(rng, _DURATION_S * RATE_HZ, RATE_HZ), RATE_HZ, 1024)
    calls = []
    for name, (start_s, end_s) in _BOUTS_S.items():
        species = SPECIES[name]
        for emission in species.generate_bout(rng, RATE_HZ):
            if start_s + emission.start_s + 4 * species.call_s > end_s:
                break
            energy_db = species.visible_db + _EXCESS_DB + emission.level_db
            call = scene.add_at_energy(emission.sound, start_s + 5 + emission.start_s, energy_db)
            calls.append(replace(call, label=species.label))
    return 0.5 / np.abs(scene.samples).max() * scene.samples, calls

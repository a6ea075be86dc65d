"""Print a digest of each kernel's output for a file of int16 samples."""

import hashlib
import json
import sys

import numpy as np

import upcall
from upcall.audio.resampler import Resampler
from upcall.detection.feature_extractor import compute_window_features
from upcall_ext import kernels


def compute_digests(samples):
    meter = kernels.level_meter.LevelMeter(2000)
    meter.feed(samples)
    detector = upcall.Detector("north-atlantic", 2000, threshold=0)
    _, rows = compute_window_features(samples, detector.model.classes[0].profile)
    modes, spectrum = np.zeros((3, 1024), np.float32), np.abs(samples[:1024]) + np.float32(1)
    frequency, centres = np.arange(1024, dtype=np.float32) / 2048, np.arange(3) / 6
    kernels.vmd.iterate(modes, spectrum, frequency, centres, 2000.0, 50, 0.0)
    results = {
        "moments": upcall.moments(samples, 2000, 1000).tobytes(),
        "resample": Resampler(2000, 1000, 400).feed(samples)[100:].tobytes(),
        "health": repr(meter.pop_statistics()).encode(),
        "candidates": repr(detector.feed(samples) + detector.finish()).encode(),
        "features": rows.tobytes(),
        "modes": modes.tobytes(),
    }
    return {name: hashlib.sha256(result).hexdigest() for name, result in results.items()}


if __name__ == "__main__":
    print(json.dumps(compute_digests(np.fromfile(sys.argv[1], np.int16))))

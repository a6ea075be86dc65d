"""Compare codings of evidence: python -m tests.benchmarks.evidence DATA [FIGURE.png]

The right whale model runs with a low threshold. Its detections of labelled up-calls in
DATA/right-whale/train are compared with its detections in DATA/no-right-whale and
DATA/humpback/train. A ridge regression on a summary of each decoded grid separates the two, and is
scored by ROC AUC on recordings that it was not fitted to.
"""

import csv
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from matplotlib.figure import Figure

from upcall import Detector, Event, load_model
from upcall_bridge.service.evidence_encoder import GridShape, compute_contrast_db, encode_evidence

THRESHOLD = 0.01
LEVEL_BYTES = 293  # What a message has left, with the name "north-1" and the class "upcall".
FOLD_COUNT = 3
REPEAT_COUNT = 20
RIDGE_PENALTY = 100
DIRECTORIES = ("right-whale/train", "no-right-whale", "humpback/train")


class Candidate(NamedTuple):
    is_upcall: bool
    file_name: str
    event: Event
    samples: np.ndarray
    rate_hz: int


def list_candidates(data_directory):
    with (data_directory / DIRECTORIES[0] / "labels.csv").open() as file:
        labels = list(csv.DictReader(file))
    model, candidates = load_model("right-whale"), []
    for directory in DIRECTORIES:
        is_upcall = directory == DIRECTORIES[0]
        for path in sorted((data_directory / directory).glob("*.[wf][al]*")):
            samples, rate_hz = soundfile.read(path, dtype="float32")
            detector = Detector(model, rate_hz, THRESHOLD, quiet=True)
            spans = [
                (float(r["start_s"]), float(r["end_s"])) for r in labels if r["file"] == path.name
            ]
            for event in detector.feed(samples) + detector.finish():
                centre_s = (event.start_s + event.end_s) / 2
                if not is_upcall or any(start <= centre_s <= end for start, end in spans):
                    candidates.append(Candidate(is_upcall, path.name, event, samples, rate_hz))
    return candidates


def quantise_fixed(contrast_db, bit_count):
    floor_db = 3 if bit_count > 1 else 5
    step_db = max(contrast_db.max() - floor_db, 1) / (2**bit_count - 0.5)
    levels = np.clip((contrast_db - floor_db) // step_db + 1, 0, 2**bit_count - 1)
    return np.where(levels > 0, floor_db + (levels - 0.5) * step_db, 0)


def select_peaks(contrast_db):
    """Keep the strongest maxima along frequency, at 14 bits each: 12 of index and 2 of level."""
    padded = np.pad(contrast_db, ((0, 0), (1, 1)))
    peaks_db = contrast_db * (contrast_db >= np.maximum(padded[:, :-2], padded[:, 2:]))
    min_db = np.sort(peaks_db, axis=None)[-(8 * LEVEL_BYTES // 14)]
    return quantise_fixed(peaks_db * (peaks_db >= min_db), 2)


def apply_coding(candidate, lead_s, trail_s, shape, quantise=None):
    """Return the decoded grid in dB, and the start, duration and top frequency that it spans."""
    event, rate_hz = candidate.event, candidate.rate_hz
    lead_s = min(lead_s, event.start_s)
    first, stop = (round(s * rate_hz) for s in (event.start_s - lead_s, event.end_s + trail_s))
    samples = candidate.samples[first:stop]
    if quantise:
        high_hz = min(shape.band_factor * event.high_hz, 0.4 * rate_hz)
        grid_db = quantise(compute_contrast_db(samples, rate_hz, high_hz, shape)).T
    else:
        evidence = encode_evidence(samples, rate_hz, event, lead_s, LEVEL_BYTES, shape)
        levels, high_hz = np.array(evidence.decode_grid()), evidence.high_hz
        grid_db = np.where(levels > 0, evidence.floor_db + (levels - 0.5) * evidence.step_db, 0)
    return grid_db, -lead_s, len(samples) / rate_hz, high_hz


def build_coding(lead_s, trail_s, *shape, quantise=None):
    return partial(
        apply_coding, lead_s=lead_s, trail_s=trail_s, shape=GridShape(*shape), quantise=quantise
    )


CODINGS = {
    "4 bits, 24 x 24": build_coding(8, 3, 24, 24, quantise=partial(quantise_fixed, bit_count=4)),
    "2 bits, 48 x 24": build_coding(8, 3, 48, 24, quantise=partial(quantise_fixed, bit_count=2)),
    "1 bit, 72 x 32": build_coding(8, 3, 72, 32, quantise=partial(quantise_fixed, bit_count=1)),
    "167 peaks, 96 x 40": build_coding(8, 3, 96, 40, quantise=select_peaks),
    "range coded, 64 x 32": build_coding(8, 3, 64, 32),
    "range coded, 128 x 56": build_coding(8, 3, 128, 56),
    "128 x 56, 1.5 s + 1.5 s": build_coding(1.5, 1.5, 128, 56),
    "128 x 56, 4 s + 3 s": build_coding(4, 3, 128, 56),
    "128 x 56, 20 s + 3 s": build_coding(20, 3, 128, 56),
    "not coded, 128 x 56": build_coding(8, 3, 128, 56, quantise=partial(np.maximum, 0)),
}


def summarise_grid(event, grid_db, start_s, duration_s, _high_hz):
    """Return the call as 6 by 6 cells, and the mean and peak of 4 bands during and outside it."""
    row_count, column_count = grid_db.shape
    times_s = start_s + (np.arange(column_count) + 0.5) * duration_s / column_count
    call_s = event.end_s - event.start_s
    columns = np.abs(times_s - np.linspace(0, call_s, 6)[:, None]).argmin(axis=1)
    during, outside = grid_db[:, columns], grid_db[:, np.abs(times_s - call_s / 2) > call_s]
    call = np.concatenate([b.mean(axis=0) for b in np.array_split(during[: row_count // 2], 6)])
    bands = [band for part in (during, outside) for band in np.array_split(part, 4)]
    statistics = [value for band in bands for value in (band.mean(), band.max())]
    return np.r_[call / max(call.max(), 1), np.sqrt(statistics)]


def compute_held_out_auc(features, candidates):
    """Return the mean over random splits of the recordings."""
    is_upcall = np.array([candidate.is_upcall for candidate in candidates])
    file_names = np.array([candidate.file_name for candidate in candidates])
    features = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-9)
    rng, aucs = np.random.default_rng(0), []
    for _ in range(REPEAT_COUNT):
        groups = [rng.permutation(np.unique(file_names[m])) for m in (is_upcall, ~is_upcall)]
        for fold in range(FOLD_COUNT):
            is_held_out = np.isin(file_names, np.concatenate([g[fold::FOLD_COUNT] for g in groups]))
            x = features[~is_held_out] - features[~is_held_out].mean(axis=0)
            gram = x.T @ x + RIDGE_PENALTY * np.eye(x.shape[1])
            scores = features @ np.linalg.solve(gram, x.T @ is_upcall[~is_held_out])
            pairs = scores[is_held_out & is_upcall, None] > scores[is_held_out & ~is_upcall]
            aucs.append(pairs.mean())
    return np.mean(aucs)


def draw_examples(candidates, path):
    """Draw every coding of three up-calls, and of the top detection of four other recordings."""
    ranked = sorted(candidates, key=lambda candidate: candidate.event.score)
    upcalls = [candidate for candidate in ranked if candidate.is_upcall]
    best_by_file = {each.file_name: each for each in ranked if not each.is_upcall}
    others = sorted(best_by_file.values(), key=lambda candidate: candidate.event.score)
    examples = [upcalls[len(upcalls) * index // 6] for index in (1, 3, 5)] + others[-4:]
    figure = Figure((20, 1.5 * len(CODINGS)), layout="constrained")
    for row, name in zip(figure.subplots(len(CODINGS), len(examples)), CODINGS, strict=True):
        for axes, example in zip(row, examples, strict=True):
            grid_db, start_s, duration_s, high_hz = CODINGS[name](example)
            extent = start_s, start_s + duration_s, 0, high_hz
            axes.imshow(grid_db, "Greys", origin="lower", aspect="auto", extent=extent)
            axes.set_title(f"{name}: {example.file_name[:14]}", fontsize=8)
    figure.savefig(path)


def compare_codings(data_directory, figure_path=None):
    candidates = list_candidates(Path(data_directory))
    upcall_count = sum(candidate.is_upcall for candidate in candidates)
    print(f"{upcall_count} up-calls, {len(candidates) - upcall_count} other detections")
    events = [candidate.event for candidate in candidates]
    tracks = np.array([[*event.track, event.end_s - event.start_s] for event in events])
    print(f"{'pitch track, duration':24} {compute_held_out_auc(tracks, candidates):.3f}")
    for name, coding in CODINGS.items():
        features = np.array([summarise_grid(each.event, *coding(each)) for each in candidates])
        print(f"{name:24} {compute_held_out_auc(features, candidates):.3f}", flush=True)
    if figure_path:
        draw_examples(candidates, figure_path)


if __name__ == "__main__":
    compare_codings(*sys.argv[1:])

"""The accuracy tables: `make accuracy DATA=DIR`. docs/accuracy.md describes DIR.

python -m tests.benchmarks.accuracy DIR [built-in] [cross] [clips] [trained] [trained-clips]
"""

import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import upcall
from tests.benchmarks.clip_accuracy import report_builtin_clips, report_trained_clips
from upcall.audio import Recording, find_audio
from upcall_train import evaluate, train
from upcall_train.evaluation.bootstrap import compute_bootstrap_interval
from upcall_train.simulation.ocean_noise import generate_ocean_noise

LABELLED_SPECIES = ("right-whale", "humpback", "fin", "blue", "minke")
NOISE_RATE_HZ, NOISE_FILE_S, NOISE_FILE_COUNT = 2000, 300, 288
HEADER = (
    "Model", "Average precision", "95 % interval", "Recall", "False per hour", "F1", "Best F1",
    "Recall at 1 per hour", "At 5 per hour",
)  # fmt: skip


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def score_model(model, directory):
    [result] = evaluate(directory, model, one_class=True).classes.values()
    metrics, curve, blocks = result.figures, result.curve, result.blocked_scores
    low, high = compute_bootstrap_interval(
        lambda weights: blocks.compute_curve(weights).average_precision, len(blocks.hours)
    )
    return (
        f"{metrics['average_precision']:.3f}",
        f"{low:.2f} to {high:.2f}",
        f"{metrics['recall']:.2f}",
        f"{metrics['false_per_hour']:.0f}",
        f"{metrics['f1']:.3f}",
        f"{metrics['best_f1']:.3f}",
        *(f"{curve.recall[curve.false_per_hour <= rate].max(initial=0):.2f}" for rate in (1, 5)),
    )


def report_builtin_models(data):
    print_header(*HEADER)
    for name in LABELLED_SPECIES:
        model = upcall.load_model(name)
        print_row(f"`{name}`", *score_model(model, data / name / "test"))
        shape_only = replace(model, classes=(replace(model.classes[0], context=None),))
        print_row("- without context", *score_model(shape_only, data / name / "test"))
    [sei] = evaluate(data / "sei", "sei", one_class=True).figures.values()
    false_alarm_count = round(sei["false_per_hour"] * sei["hours"])
    print(f"\nsei: recall {sei['recall']:.2f} of {sei['calls']}, {false_alarm_count} other")


def report_trained_models(data):
    print_header(*HEADER, "Training")
    for name in LABELLED_SPECIES:
        for base in (None, "none"):
            start_s = time.process_time()
            model = train(data / name / "train", base=base)
            duration = f"{time.process_time() - start_s:.0f} s"
            title = f"{name}, `--base none`" if base else name
            print_row(title, *score_model(model, data / name / "test"), duration)


def report_cross_detections(data):
    model = upcall.load_model("north-atlantic")
    print_header("Audio", "Hours", *(f"`{each.species}`" for each in model.classes))
    directories = [f"{name}/test" for name in LABELLED_SPECIES]
    for directory in [*directories, "sei", "no-right-whale", "ocean-noise"]:
        hours, rates_hz = 0, []
        for path in find_audio(data / directory):
            with Recording(path) as audio:
                hours += audio.duration_s / 3600
                rates_hz.append(audio.rate_hz)
        counts = Counter(event.label for event in upcall.detect(data / directory, model))
        cells = (
            counts[each.label] if each.profile.min_rate_hz <= max(rates_hz) else "-"
            for each in model.classes
        )
        print_row(f"`{directory}`", f"{hours:.2f}", *cells)
    rng, sample_count = np.random.default_rng(1), NOISE_FILE_S * NOISE_RATE_HZ
    generators = {
        "Silence": lambda: np.zeros(sample_count, np.float32),
        "White noise": lambda: rng.standard_normal(sample_count, np.float32),
        "Simulated ocean": lambda: generate_ocean_noise(rng, sample_count, NOISE_RATE_HZ),
    }
    for title, generate_file in generators.items():
        detector, counts = upcall.Detector(model, NOISE_RATE_HZ), Counter()
        for _ in range(NOISE_FILE_COUNT):
            counts.update(e.label for e in detector.feed(generate_file()) + detector.finish())
        print_row(
            title, NOISE_FILE_COUNT * NOISE_FILE_S // 3600, *(counts[x] for x in model.labels)
        )


REPORTS = {
    "built-in": report_builtin_models,
    "cross": report_cross_detections,
    "clips": report_builtin_clips,
    "trained": report_trained_models,
    "trained-clips": report_trained_clips,
}

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for report_name in sys.argv[2:] or list(REPORTS)[:-1]:
        REPORTS[report_name](Path(sys.argv[1]))

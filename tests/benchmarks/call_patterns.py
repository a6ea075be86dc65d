"""Measure default training on simulated call patterns: python -m tests.benchmarks.call_patterns

Each pattern has 15 minutes of training audio and 30 minutes of test audio, with confusers and
with errors in the labels' times. With --cnn, the study's CNN is trained on the same audio.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import soundfile

from upcall_train import evaluate, train
from upcall_train.labels import LabelOptions, write_labels
from upcall_train.simulation.confusers import Confusers
from upcall_train.simulation.ocean_noise import generate_ocean_noise
from upcall_train.simulation.scene import Scene
from upcall_train.simulation.synthesis import TIME_GRID, apply_propagation, synthesize_tone

RATE_HZ = 2000
FILE_DURATION_S = 300
LABEL_ERROR_S = 0.03
MIN_LABELLED_ECHO_DB = 19
# Each is (probability, contour in Hz, duration in s, level of the harmonics in dB).
CALL_TYPES = [
    (0.3, 100 * (1 + 0.1 * TIME_GRID), 0.3, -2),
    (0.3, 110 + 130 * TIME_GRID**2, 1.0, -15),
    (0.15, 320 * (1 + 0.04 * np.sin(9 * TIME_GRID)), 2.8, -10),
    (0.15, 750 - 250 * TIME_GRID, 0.5, -40),
    (0.1, 480 * (1 + 0.2 * np.sin(14 * TIME_GRID)), 1.6, -40),
]


def synthesize_call(rng, contour_hz, duration_s, harmonics_db, spread_s=0.04):
    tone = synthesize_tone(rng, contour_hz, duration_s, RATE_HZ, harmonics_db)
    return apply_propagation(rng, tone, RATE_HZ, spread_s)


def add_sweep_bouts(rng, scene):
    """Add bouts of up to nine downsweeps that touch or nearly touch."""
    time_s = 2
    while time_s < scene.duration_s - 14:
        start_hz, energy_db, typical_s = rng.uniform((300, 20, 0.5), (380, 31, 1.1))
        for _ in range(rng.integers(1, 10)):
            duration_s = typical_s * rng.uniform(0.8, 1.2)
            contour_hz = start_hz * rng.uniform(0.95, 1.05) * (1 - 0.3 * TIME_GRID)
            call = synthesize_call(rng, contour_hz, duration_s, -12)
            yield scene.add_at_energy(call, time_s, energy_db + rng.normal(0, 2))
            time_s += duration_s + rng.uniform(-0.05, 0.2)
        time_s += rng.exponential(14) + 1


def add_tone_bouts(rng, scene):
    """Add bouts of nearly constant tones, whose gaps are partly filled by reverberation."""
    time_s = 2
    while time_s < scene.duration_s - 14:
        base_hz, energy_db, typical_s = rng.uniform((200, 20, 0.3), (260, 31, 0.7))
        for _ in range(rng.integers(2, 10)):
            duration_s = typical_s * rng.uniform(0.7, 1.3)
            contour_hz = base_hz * rng.uniform(0.97, 1.03) * (1 + 0.12 * np.sin(np.pi * TIME_GRID))
            call = synthesize_call(rng, contour_hz, duration_s, -4, spread_s=0.08)
            yield scene.add_at_energy(call, time_s, energy_db + rng.normal(0, 2))
            time_s += duration_s + rng.uniform(0.03, 0.25)
        time_s += rng.exponential(16) + 1


def add_echoed_calls(rng, scene):
    """Add downsweeps with up to three echoes. The faintest echoes have no label."""
    time_s = 2
    while time_s < scene.duration_s - 8:
        contour_hz = rng.uniform(220, 280) * (1 - 0.5 * TIME_GRID**0.7)
        tone = synthesize_tone(rng, contour_hz, rng.uniform(0.8, 1.2), RATE_HZ, -12)
        energy_db, delay_s = rng.uniform((22, 0.45), (36, 1.6))
        for index in range(rng.integers(1, 5)):
            arrival = apply_propagation(rng, tone, RATE_HZ, 0.03 + 0.05 * index)
            label = scene.add_at_energy(arrival, time_s + index * delay_s, energy_db)
            if energy_db > MIN_LABELLED_ECHO_DB:
                yield label
            energy_db -= rng.uniform(2, 7)
        time_s += rng.exponential(5) + 6


def add_mixed_types(rng, scene):
    """Add calls of the five CALL_TYPES."""
    time_s, probabilities = 2, [call_type[0] for call_type in CALL_TYPES]
    while time_s < scene.duration_s - 6:
        index = rng.choice(len(CALL_TYPES), p=probabilities)
        _, contour_hz, typical_s, harmonics_db = CALL_TYPES[index]
        pitch_factor, duration_s = rng.uniform(0.85, 1.15), typical_s * rng.uniform(0.75, 1.3)
        call = synthesize_call(rng, pitch_factor * contour_hz, duration_s, harmonics_db)
        yield scene.add_at_energy(call, time_s, rng.uniform(19, 31))
        time_s += duration_s + 0.2 + rng.exponential(3.5)


PATTERNS = {
    "sweep-bouts": add_sweep_bouts,
    "tone-bouts": add_tone_bouts,
    "echoes": add_echoed_calls,
    "mixed-types": add_mixed_types,
}


def write_dataset(rng, add_calls, file_count, directory):
    directory.mkdir(parents=True)
    labels = []
    for index in range(file_count):
        path = directory / f"{index}.wav"
        scene = Scene(generate_ocean_noise(rng, FILE_DURATION_S * RATE_HZ, RATE_HZ), RATE_HZ, 256)
        for label in add_calls(rng, scene):
            start_s, end_s = rng.normal((label.start_s, label.end_s), LABEL_ERROR_S).tolist()
            labels.append(replace(label, file=str(path), start_s=start_s, end_s=end_s))
        confusers = Confusers((60, 800), 1, RATE_HZ)
        scene.add_random_confusers(rng, confusers, 12, lambda: rng.uniform(-3, 10))
        soundfile.write(path, 0.9 * scene.samples / abs(scene.samples).max(), RATE_HZ, "FLOAT")
    write_labels(labels, directory / "labels.csv")


def measure_upcall(directory):
    [figures] = evaluate(directory / "test", train(directory / "train")).figures.values()
    return figures["average_precision"]


def measure_cnn(directory):
    # These modules need the `study` extra.
    from upcall_train.study.benchmark import benchmark_method
    from upcall_train.study.data import prepare_data
    from upcall_train.study.worker import MethodJob

    with TemporaryDirectory() as name:
        data = prepare_data(
            directory / "train", directory / "test", Path(name), False, None, LabelOptions()
        )
        job = MethodJob("cnn", str(Path(name, "cnn")), data.grid, seed=0, quick=False)
        result = benchmark_method(job, data.training_sets[-1], data.test, None)
    return result.metrics["events"]["average_precision"]


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(PATTERNS)))
@click.option("--cnn", "includes_cnn", is_flag=True, help="Also train the study's CNN.")
@click.option("--seed", default=0, show_default=True, help="Of the simulated audio.")
@click.option("--keep", type=click.Path(path_type=Path), help="A new directory for the audio.")
def main(names, includes_cnn, seed, keep):
    with TemporaryDirectory() as temporary_directory:
        for name in names or PATTERNS:
            directory = (keep or Path(temporary_directory)).resolve() / name
            rng = np.random.default_rng([seed, list(PATTERNS).index(name)])
            write_dataset(rng, PATTERNS[name], 3, directory / "train")
            write_dataset(rng, PATTERNS[name], 6, directory / "test")
            cnn_text = f"  CNN {measure_cnn(directory):.3f}" if includes_cnn else ""
            precision = measure_upcall(directory)
            print(f"{name:12} average precision {precision:.3f}{cnn_text}", flush=True)


if __name__ == "__main__":
    main()

"""The whole workflow on simulated audio: train, compile, detect, score and plot."""

import logging
from dataclasses import replace
from pathlib import Path

import soundfile

from upcall.audio import Recording
from upcall.errors import UpcallError
from upcall.events.writers import write_events
from upcall.model.archive import load_model, save_model
from upcall.scan import detect
from upcall_train.compiler.compiler import compile_model
from upcall_train.evaluation.evaluator import Evaluation, evaluate
from upcall_train.labels import write_labels
from upcall_train.plotting.figures import create_figure, draw_spectrogram, save_png
from upcall_train.simulation.chorus import RATE_HZ, synthesize_chorus
from upcall_train.simulation.recordings import simulate
from upcall_train.training.pipeline import train

_MARKER_NAME = ".upcall-demo"
_ROW_COUNT, _ROW_S = 3, 20
_CHORUS_SEED = 1

_logger = logging.getLogger(__name__)


def prepare_directory(directory: Path) -> None:
    """Accept a new or empty directory, or that of an earlier demo."""
    if directory.exists() and any(directory.iterdir()) and not (directory / _MARKER_NAME).exists():
        raise UpcallError(f"{directory} holds other files: name a new directory with -o")
    directory.mkdir(parents=True, exist_ok=True)
    (directory / _MARKER_NAME).touch()
    for name in ("train", "test", "species"):
        for pattern in ("simulated-*.wav", "labels.csv"):
            for path in list((directory / name).glob(pattern)):
                path.unlink()


def run_training_demo(directory: Path) -> Evaluation:
    _logger.info("Simulating recordings")
    simulate(directory / "train", minutes=15, calls_per_minute=6, seed=1)
    calls = simulate(
        directory / "test", minutes=5, calls_per_minute=8, confusers_per_minute=8, seed=2
    )
    model = train(directory / "train")
    _logger.info("Compiling")
    save_model(compile_model(model), directory / "demo.upcall")
    model = load_model(directory / "demo.upcall")
    _logger.info("Detecting")
    events = detect(directory / "test", model)
    write_events(events, directory / "detections.csv")
    figure, rows = create_figure(_ROW_COUNT, width_in=12, height_in=8)
    with Recording(directory / "test" / calls[0].file) as audio:
        for index, axes in enumerate(rows):
            start_s = index * _ROW_S
            samples = audio.read(start_s * audio.rate_hz, (start_s + _ROW_S) * audio.rate_hz)
            draw_spectrogram(
                axes, samples[:, 0], audio.rate_hz, start_s=start_s, band_hz=(20, 500),
                calls=calls, events=events, legend=index == 0,
            )  # fmt: skip
    save_png(figure, directory / "detections.png")
    return evaluate(directory / "test", model)


def run_species_demo(directory: Path) -> Evaluation:
    """Run the built-in `north-atlantic` on one recording of six species."""
    _logger.info("Detecting six species in one recording")
    path = directory / "species" / "simulated-0001.wav"
    path.parent.mkdir(exist_ok=True)
    samples, calls = synthesize_chorus(_CHORUS_SEED)
    soundfile.write(path, samples, RATE_HZ, "PCM_16")
    write_labels([replace(call, file=path.name) for call in calls], path.with_name("labels.csv"))
    model = load_model("north-atlantic")
    events = detect(path, model)
    write_events(events, directory / "species.csv")
    figure, rows = create_figure(len(model.classes), width_in=12, height_in=14)
    for axes, class_model in zip(rows, model.classes, strict=True):
        own_calls = [call for call in calls if call.label == class_model.label]
        profile, centre = class_model.profile, own_calls[len(own_calls) // 2]
        start_s = max(int(centre.start_s - 6 * profile.window_s), 0)
        end_s = start_s + int(12 * profile.window_s)
        draw_spectrogram(
            axes, samples[start_s * RATE_HZ : end_s * RATE_HZ], RATE_HZ, start_s=start_s,
            band_hz=(profile.first_bin_hz, profile.top_hz), calls=own_calls,
            events=[event for event in events if event.label == class_model.label],
            title=class_model.species, legend=axes is rows[0],
        )  # fmt: skip
    save_png(figure, directory / "species.png")
    return evaluate(path.parent, model)

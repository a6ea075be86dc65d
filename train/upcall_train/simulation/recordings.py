"""Write simulated recordings with their labels."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.random import Generator

from upcall.audio import Paths, Recording, find_audio
from upcall.errors import AudioError, UpcallError
from upcall.model.profile import USABLE_BANDWIDTH
from upcall_train.acoustics.band_estimation import estimate_call_band
from upcall_train.acoustics.call_extraction import extract_calls
from upcall_train.acoustics.channels import select_channels
from upcall_train.acoustics.stft import Samples, choose_frame_length
from upcall_train.acoustics.waveform import Sound
from upcall_train.dataset.loader import load_dataset
from upcall_train.labels import Label, write_labels
from upcall_train.simulation.confusers import Confusers
from upcall_train.simulation.ocean_noise import generate_ocean_noise
from upcall_train.simulation.output_directory import check_empty, stage_output_directory
from upcall_train.simulation.scene import Scene
from upcall_train.simulation.species import SPECIES
from upcall_train.simulation.species.base import Species
from upcall_train.util import subsample_evenly

_FILE_S = 300
_MAX_FILE_SAMPLES = 2**25
_MAX_MINUTES = 60 * 24 * 31
_DEFAULT_CALLS_PER_MINUTE = 4
_COPIED_CALLS_COMMENT = "upcall simulate: the calls are copies of recorded calls"

type CallSource = Callable[[Generator], tuple[Sound, str]]


def contains_copied_calls(path: Path) -> bool:
    """Return whether `simulate` wrote this recording with its `calls` argument."""
    try:
        with path.open("rb") as stream, soundfile.SoundFile(stream) as file:
            return bool(file.comment == _COPIED_CALLS_COMMENT)
    except soundfile.SoundFileError:
        return False


def _extract_clear_calls(
    directory: Paths, rate_hz: int | None
) -> tuple[list[tuple[Sound, str]], int]:
    """Return the clearer half of each class's calls, denoised, and their sample rate."""
    dataset = load_dataset(directory)
    channels = select_channels(dataset)
    rate_hz = rate_hz or min(recording.rate_hz for recording in dataset.recordings)
    sounds = []
    for label in dataset.classes:
        band, extracted = estimate_call_band(channels, label), []
        calls = [(c, call) for c in channels for call in c.recording.calls if call.label == label]
        for channel, call in subsample_evenly(calls, 400):
            [(sound, snr_db)] = extract_calls(channel, [call], band)
            ratio = rate_hz / channel.recording.rate_hz
            samples = soxr.resample(sound.samples, channel.recording.rate_hz, rate_hz)
            start, end = round(sound.start * ratio), round(sound.end * ratio) + 1
            extracted.append((snr_db, Sound(samples, start, end, sound.band)))
        median_db = np.median([snr_db for snr_db, _ in extracted])
        sounds += [(x, label) for snr_db, x in extracted if snr_db >= median_db and x.power > 0]
    if not sounds:
        raise AudioError(f"{directory}: no labelled call exceeds its noise: check the labels")
    return sounds, rate_hz


def _cycle_noise_files(paths: Paths, sample_count: int, rate_hz: int) -> Iterator[Samples]:
    """Yield the recordings repeatedly, at most `sample_count` samples at a time."""
    for path in cycle(find_audio(paths)):
        with Recording(path) as audio:
            block_size = sample_count * audio.rate_hz // rate_hz
            for first in range(0, max(audio.frames, 1), block_size):
                samples = np.nan_to_num(audio.read(first, first + block_size)[:, 0])
                if first == 0 and (audio.duration_s < 1 or not np.ptp(samples)):
                    raise AudioError(f"{path} is silent or under a second long: give other noise")
                yield soxr.resample(samples - samples.mean(), audio.rate_hz, rate_hz)


def _prepare_real_calls(
    directory: Paths, rate_hz: int | None
) -> tuple[CallSource, Confusers, float, float]:
    """Return the source of calls, their confusers, their duration in s and their top in Hz."""
    sounds, rate_hz = _extract_clear_calls(directory, rate_hz)
    call_s = float(np.median([sound.end - sound.start for sound, _ in sounds])) / rate_hz
    top_hz = float(np.median([sound.band[1] for sound, _ in sounds]))
    low_hz = min(sound.band[0] for sound, _ in sounds) + 1
    confusers = Confusers((low_hz, min(1.6 * top_hz, USABLE_BANDWIDTH * rate_hz)), call_s, rate_hz)
    return lambda rng: sounds[rng.integers(len(sounds))], confusers, call_s, top_hz


def _prepare_species(species: Species, rate_hz: int) -> tuple[CallSource, Confusers, float, float]:
    def draw_call(rng: Generator) -> tuple[Sound, str]:
        return species.synthesize_call(rng, rate_hz), species.label

    low_hz, high_hz = species.band
    band = 0.82 * low_hz, min(1.04 * high_hz, USABLE_BANDWIDTH * rate_hz)
    confusers = Confusers(
        band, species.confuser_s, rate_hz, species.resembles_call, species.label == "upcall"
    )
    return draw_call, confusers, species.call_s, high_hz


def simulate(
    output: str | os.PathLike[str],
    *,
    minutes: float = 10,
    species: str = "right-whale",
    calls_per_minute: float | None = None,
    confusers_per_minute: float | None = None,
    snr_db: tuple[float, float] | None = None,
    rate_hz: int | None = None,
    noise: Paths | None = None,
    calls: Paths | None = None,
    seed: int = 0,
) -> list[Label]:
    """Fill a new directory with recordings and `labels.csv`. Arguments are `upcall simulate`'s."""
    directory, rng = Path(output), np.random.default_rng(seed)
    if species not in SPECIES:
        raise UpcallError(f"species must be one of {', '.join(SPECIES)}, got {species!r}")
    snr_db = snr_db or SPECIES[species].snr_db
    if not 0 < minutes <= _MAX_MINUTES:
        raise UpcallError(f"minutes must be in (0, {_MAX_MINUTES}], got {minutes:g}")
    if not -40 <= snr_db[0] <= snr_db[1] <= 80:
        raise UpcallError(f"snr_db must be an ascending range in [-40, 80], got {snr_db}")
    check_empty(directory)
    draw_call, confusers, call_s, top_hz = (
        _prepare_real_calls(calls, rate_hz)
        if calls
        else _prepare_species(SPECIES[species], rate_hz or SPECIES[species].rate_hz)
    )
    rate_hz = int(confusers.rate_hz)
    if top_hz > rate_hz / 2:
        raise UpcallError(f"{rate_hz} Hz is too low for calls up to {top_hz:.0f} Hz: raise --rate")
    max_calls_per_minute = 24 / call_s
    if calls_per_minute is None:
        calls_per_minute = min(_DEFAULT_CALLS_PER_MINUTE, max_calls_per_minute / 2)
    if confusers_per_minute is None:
        confusers_per_minute = min(6, 18 / confusers.call_s)
    if calls_per_minute > max_calls_per_minute:
        raise UpcallError(
            f"calls_per_minute must be at most {max_calls_per_minute:.1f} for calls of "
            f"{call_s:.1f} s, got {calls_per_minute:g}"
        )
    remaining = round(60 * minutes * rate_hz)
    file_samples = min(_FILE_S * rate_hz, _MAX_FILE_SAMPLES, max(remaining, 16))
    backgrounds = (
        _cycle_noise_files(noise, file_samples, rate_hz)
        if noise
        else (generate_ocean_noise(rng, file_samples, rate_hz) for _ in count())
    )
    labels: list[Label] = []
    with stage_output_directory(directory) as temporary_directory:
        for file_number, background in enumerate(backgrounds, 1):
            scene = Scene(background[:remaining], rate_hz, choose_frame_length(call_s, rate_hz))
            remaining -= len(scene.samples)
            name = f"simulated-{file_number:04}.wav"
            call_count = round(calls_per_minute * (minutes - remaining / rate_hz / 60)) - len(
                labels
            )
            added = _add_calls(rng, scene, draw_call, call_count, snr_db)
            labels += [replace(label, file=name) for label in added]
            _add_confusers(rng, scene, confusers, confusers_per_minute, snr_db)
            gain = min(1 if noise else 0.01, 0.9 / np.abs(scene.samples).max())
            with soundfile.SoundFile(temporary_directory / name, "w", rate_hz, 1, "PCM_16") as file:
                if calls:
                    file.comment = _COPIED_CALLS_COMMENT
                file.write(scene.samples * gain)
            if remaining <= 0:
                break
        write_labels(labels, temporary_directory / "labels.csv")
    return labels


def _add_calls(
    rng: Generator,
    scene: Scene,
    draw_call: CallSource,
    call_count: int,
    snr_db: tuple[float, float],
) -> Iterator[Label]:
    """Add calls at random times, clear of each other and of the file's ends."""
    sounds = [draw_call(rng) for _ in range(call_count)]
    slots_s = [2 * (sound.end - sound.start) / scene.rate_hz for sound, _ in sounds]
    while sum(slots_s) > scene.duration_s:
        del sounds[-1], slots_s[-1]
    offsets_s = np.sort(rng.uniform(0, scene.duration_s - sum(slots_s), len(sounds)))
    starts_s = offsets_s + np.cumsum(slots_s) - 0.8 * np.array(slots_s)
    for (sound, label), start_s in zip(sounds, starts_s, strict=True):
        yield replace(scene.add_sound(sound, float(start_s), rng.uniform(*snr_db)), label=label)


def _add_confusers(
    rng: Generator,
    scene: Scene,
    confusers: Confusers,
    per_minute: float,
    snr_db: tuple[float, float],
) -> None:
    """Most are single sounds. About a third are the units of short bouts of song."""
    if per_minute:
        scene.add_random_confusers(rng, confusers, 90 / per_minute, lambda: rng.uniform(*snr_db))
    for _ in range(rng.poisson(scene.duration_s / 60 * per_minute / 24)):
        start_s = rng.uniform(0, scene.duration_s)
        span = start_s, start_s + 16 * confusers.call_s
        scene.add_confuser_song(rng, confusers, rng.uniform(*snr_db), span)

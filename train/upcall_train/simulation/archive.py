"""Write a simulated archive of several sites, with its deployments and true daily presence."""

import io
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.random import Generator

from upcall.presence import decide_result, get_min_confirmed
from upcall.util.table_output import describe_csv_kind, write_csv
from upcall.util.utc import format_utc
from upcall_train.acoustics.stft import Samples, choose_frame_length
from upcall_train.acoustics.waveform import Sound
from upcall_train.labels import Label, write_labels
from upcall_train.simulation import archive_plan as plan
from upcall_train.simulation.ocean_noise import generate_ocean_noise
from upcall_train.simulation.output_directory import stage_output_directory
from upcall_train.simulation.scene import Scene
from upcall_train.simulation.species.right_whale import NORTH_ATLANTIC_RIGHT_WHALE
from upcall_train.simulation.synthesis import (
    NO_HARMONICS_DB,
    TIME_GRID,
    apply_propagation,
    synthesize_tone,
)

_NOISE_RMS = 0.003
# Recordings are excerpts of a few backgrounds, because generating noise takes most of the time.
_BACKGROUND_COUNT = 24
_BACKGROUND_SAMPLES = 2 * plan.RECORDING_S * plan.RATE_HZ
_MIMIC_SNR_DB = 6
_CALIBRATION_DB = 155
_TABLE_OUTPUT = describe_csv_kind("a table of the simulated archive", ["site"])

type _Row = dict[str, object]


class _Sweep(NamedTuple):
    start_hz: float
    end_hz: float
    duration_s: float
    snr_db: float


# A typical call of each class, from close by.
_SWEEPS = {
    "upcall": _Sweep(90, 190, 0.95, 18),
    "sei": _Sweep(82, 34, 1.4, 20),
    "fin": _Sweep(25, 17, 1.0, 28),
}


def simulate_archive(output: str | os.PathLike[str], *, seed: int = 0) -> list[Label]:
    """Write a directory for each site, `labels.csv`, `deployments.csv` and `truth.csv`."""
    rng = np.random.default_rng(seed)
    labels: list[Label] = []
    truth: list[_Row] = []
    with stage_output_directory(Path(output)) as directory:
        backgrounds = [_generate_background(rng) for _ in range(_BACKGROUND_COUNT)]
        for site in plan.SITES:
            (directory / site.name).mkdir()
            recordings = list(plan.plan_recordings(rng, site))
            for recording in recordings:
                clock_time = recording.start_utc + timedelta(hours=site.utc_offset_h)
                file = f"{site.name}/{site.name}_{clock_time:%Y%m%d_%H%M%S}.wav"
                noise = _draw_excerpt(rng, backgrounds, round(recording.duration_s * plan.RATE_HZ))
                calls = _write_recording(rng, recording, noise, directory / file)
                labels += [replace(call, file=file) for call in calls]
            truth += _list_true_presence(site, recordings)
        write_labels(labels, directory / "labels.csv")
        _write_rows(truth, directory / "truth.csv")
        _write_rows([_describe_deployment(s) for s in plan.SITES], directory / "deployments.csv")
    return labels


def _generate_background(rng: Generator) -> Samples:
    noise = generate_ocean_noise(rng, _BACKGROUND_SAMPLES, plan.RATE_HZ)
    return np.asarray(noise / noise.std())


def _draw_excerpt(rng: Generator, backgrounds: list[Samples], sample_count: int) -> Samples:
    """Return part of a random background, or of several in sequence if one is too short."""
    indices = rng.integers(len(backgrounds), size=sample_count // _BACKGROUND_SAMPLES + 1)
    noise = np.concatenate([backgrounds[index] for index in indices])
    return noise[rng.integers(len(noise) - sample_count) :][:sample_count]


def _synthesize_call(rng: Generator, sweep: _Sweep) -> Sound:
    """Every sweep is slowest at its lowest frequency."""
    low_hz, high_hz = sorted((sweep.start_hz, sweep.end_hz))
    contour = (low_hz + (high_hz - low_hz) * TIME_GRID**1.6) * rng.uniform(0.94, 1.06)
    contour = contour if sweep.start_hz < sweep.end_hz else contour[::-1]
    duration_s = sweep.duration_s * rng.uniform(0.9, 1.1)
    tone = synthesize_tone(rng, contour, duration_s, plan.RATE_HZ, NO_HARMONICS_DB)
    return apply_propagation(rng, tone, plan.RATE_HZ, spread_s=0.04)


def _write_recording(
    rng: Generator, recording: plan.PlannedRecording, noise: Samples, path: Path
) -> list[Label]:
    scene = Scene(noise, plan.RATE_HZ, choose_frame_length(1, plan.RATE_HZ))
    calls = []
    for label, start_s in recording.calls:
        if label == plan.MIMIC:
            mimic = NORTH_ATLANTIC_RIGHT_WHALE.synthesize_mimic(rng, plan.RATE_HZ)
            scene.add_sound(mimic, start_s, _MIMIC_SNR_DB)
            continue
        sound = _synthesize_call(rng, _SWEEPS[label])
        calls.append(replace(scene.add_sound(sound, start_s, _SWEEPS[label].snr_db), label=label))
    gain = _NOISE_RMS * 10 ** (recording.noise_db / 20)
    buffer = io.BytesIO()  # Given a path, soundfile would sync every file to the disk.
    samples = np.clip(float(gain) * scene.samples, -1, 1)
    soundfile.write(buffer, samples, plan.RATE_HZ, "PCM_16", format="WAV")
    path.write_bytes(buffer.getvalue())
    return calls


def _list_true_presence(site: plan.Site, recordings: list[plan.PlannedRecording]) -> Iterator[_Row]:
    """Yield each day's result under the default rules, were every call confirmed."""
    for day in range(plan.DAY_COUNT):
        start_utc = plan.START_UTC + timedelta(days=day)
        analysable = [
            recording
            for recording in recordings
            if recording.start_utc.date() == start_utc.date() and np.isfinite(recording.noise_db)
        ]
        effort_s = sum(recording.duration_s for recording in analysable)
        call_counts = Counter(label for recording in analysable for label, _ in recording.calls)
        for label in plan.LABELS:
            yield {
                "site": site.name,
                "start_utc": format_utc(start_utc),
                "label": label,
                "effort_s": effort_s,
                "call_count": call_counts[label],
                "result": decide_result(
                    get_min_confirmed(label),
                    effort_s=effort_s,
                    confirmed_count=call_counts[label],
                    unsure_count=0,
                    unjudged_count=0,
                ),
            }


def _describe_deployment(site: plan.Site) -> _Row:
    return {
        "site": site.name,
        "directory": site.name,
        "start": plan.START_UTC.date(),
        "end": plan.START_UTC.date() + timedelta(days=plan.DAY_COUNT - 1),
        "latitude": site.latitude,
        "longitude": site.longitude,
        "depth_m": site.water_depth_m - 3,
        "timezone": f"UTC{site.utc_offset_h:+03}:00" if site.utc_offset_h else "UTC",
        "calibration_db": _CALIBRATION_DB,
        "deployment_organization_code": "EXAMPLE",
        "deployment_code": f"SIMULATED_{site.name.upper()}_{plan.START_UTC:%Y%m}",
        "project_name": "Simulated archive",
        "deployment_platform_type_code": "BOTTOM_MOUNTED_MOORING",
        "deployment_water_depth_m": site.water_depth_m,
        "recording_device_code": f"SIMULATOR_{site.name.upper()}",
        "recording_device_type_code": "RECORDING_DEVICE",
        "recording_duration_secs": plan.RECORDING_S,
        "recording_interval_secs": plan.INTERVAL_S,
        "points_of_contact": "Data manager <data@example.org>",
        "project_funding": "Unfunded simulation",
        "analysis_organization_code": "EXAMPLE",
        "analysis_detector_code": "UPCALL",
    }


def _write_rows(rows: list[_Row], path: Path) -> None:
    write_csv([rows[0].keys(), *(row.values() for row in rows)], path, _TABLE_OUTPUT)

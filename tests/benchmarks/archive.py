"""Time `upcall detect` as a whole process: python -m tests.benchmarks.archive [PART...]

The parts are start, day, jobs, files, formats and loads. Each result is the best of several runs.
The audio is generated in a temporary directory and takes up to 2.8 GB.
"""

import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

import upcall
from tests.support.audio import RATE_HZ, generate_audio
from upcall_train import simulate

# A child starts from its parent's peak memory, so a small process has to be the parent.
LAUNCHER_SCRIPT = """
import os, sys, time
start = time.perf_counter()
_, status, use = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, use.ru_utime + use.ru_stime, use.ru_maxrss / 1024)
sys.exit(bool(status))
"""
DECODER_SCRIPT = """
import numpy, soundfile, sys
file, buffer = soundfile.SoundFile(sys.argv[1]), numpy.empty(1 << 20, "int16")
while file.buffer_read_into(buffer, "int16"):
    pass
"""
SIX_SPECIES = ("--model", "north-atlantic")


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    memory_mb: float


def measure_commands(*commands, rounds):
    """Return the minimum cost of each Python command. Rounds are interleaved to even out load."""

    def measure_command(arguments):
        command = [
            sys.executable,
            "-S",
            "-c",
            LAUNCHER_SCRIPT,
            sys.executable,
            *map(str, arguments),
        ]
        return list(map(float, subprocess.check_output(command).split()))

    runs = [[measure_command(arguments) for arguments in commands] for _ in range(rounds)]
    return [Cost(*minimum) for minimum in np.min(runs, axis=0)]


def build_detect_arguments(path, *options):
    return ["-m", "upcall", "detect", path, "-q", "-o", path.with_suffix(".csv"), *options]


def generate_quarter_hour():
    return generate_audio(900, range(4, 900, 60))


def write_recording(path, hours):
    samples = generate_quarter_hour()
    with soundfile.SoundFile(path, "w", RATE_HZ, 1) as sound_file:
        for _ in range(round(4 * hours)):
            sound_file.write(samples)
    return path


def measure_startup(directory):
    soundfile.write(
        path := directory / "short.wav", generate_quarter_hour()[: 10 * RATE_HZ], RATE_HZ
    )
    cost, baseline = measure_commands(
        build_detect_arguments(path), ["-c", "import numpy, soundfile, soxr"], rounds=15
    )
    print(
        f"10 s file: {cost.wall_s:.3f} s, {cost.wall_s / baseline.wall_s:.2f} times the "
        f"{baseline.wall_s:.3f} s of importing NumPy, soundfile and soxr; "
        f"CPU {cost.cpu_s:.3f} s against {baseline.cpu_s:.3f} s"
    )


def measure_day(directory):
    short, long = (
        write_recording(directory / "quarter.wav", 0.25),
        write_recording(directory / "day.wav", 24),
    )
    for options in (["--jobs", 2], ["--jobs", 1]):
        small, large = measure_commands(
            build_detect_arguments(short, *options),
            build_detect_arguments(long, *options),
            rounds=3,
        )
        print(
            f"--jobs {options[1]}: 15 minutes take {small.memory_mb:.1f} MB and 24 hours "
            f"{large.memory_mb:.1f} MB, {large.memory_mb / small.memory_mb - 1:+.1%}"
        )
    detector, samples, times_s = (
        upcall.Detector("right-whale", RATE_HZ),
        generate_quarter_hour(),
        [],
    )
    for _ in range(3):
        start_s = time.process_time()
        for _ in range(96):
            detector.feed(samples)
        detector.finish()
        times_s.append(time.process_time() - start_s)
    print(
        f"24 hours, one job: {large.cpu_s:.2f} s of CPU, {86_400 / large.cpu_s:,.0f} times real "
        f"time; Detector alone on samples in memory: {min(times_s):.2f} s"
    )


def measure_jobs(directory):
    for hours in (24, 96, 192):
        path = write_recording(directory / "long.wav", hours)
        one_job, two_jobs = measure_commands(
            build_detect_arguments(path, "--jobs", 1),
            build_detect_arguments(path, "--jobs", 2),
            rounds=5,
        )
        print(
            f"{hours} hours in one file: one job {one_job.wall_s:.2f} s, "
            f"two {two_jobs.wall_s:.2f} s, "
            f"{one_job.wall_s / two_jobs.wall_s:.2f} times as fast"
        )


def measure_many_files(directory):
    clips = generate_audio(20_000, range(4, 20_000, 60)).reshape(-1, 2 * RATE_HZ)
    for count, period_s in ((1000, 60), (10_000, 60), (10_000, 2)):
        (archive := directory / f"{count}-{period_s}").mkdir()
        for index in range(count):
            start_time = datetime(2024, 3, 1) + timedelta(seconds=index * period_s)
            path = archive / f"buoy_{start_time:%Y%m%dT%H%M%S}Z.wav"
            soundfile.write(path, clips[index], RATE_HZ)
        one_job, all_cores = measure_commands(
            build_detect_arguments(archive, "--jobs", 1), build_detect_arguments(archive), rounds=3
        )
        print(
            f"{count:,} files of 2 s, one every {period_s} s: "
            f"{all_cores.wall_s:.2f} s on all cores, "
            f"{one_job.wall_s:.2f} s on one; CPU {all_cores.cpu_s:.2f} s"
        )


def write_minutes(path, minutes, rate_hz, subtype=None, channel_count=1):
    """Start with silence: FLAC frames of unequal size are what makes a seek to the end slow."""
    minute = np.tile(generate_audio(60, [30], rate_hz)[:, None], channel_count)
    with soundfile.SoundFile(path, "w", rate_hz, channel_count, subtype) as sound_file:
        sound_file.write(minute * (np.arange(len(minute)) > 8192)[:, None])
        for _ in range(minutes - 1):
            sound_file.write(minute)
    return path


def print_ratio(title, arguments, baseline_arguments):
    cost, baseline = measure_commands(arguments, baseline_arguments, rounds=3)
    print(f"{title}: {cost.cpu_s:.2f} s, {cost.cpu_s / baseline.cpu_s:.2f} times the baseline")


def measure_formats(directory):
    wav = build_detect_arguments(write_minutes(directory / "16.wav", 60, 48_000), "--jobs", 1)
    print_ratio("north-atlantic against right-whale, 48 kHz, 60 min", [*wav, *SIX_SPECIES], wav)
    path = write_minutes(directory / "24.wav", 60, 48_000, "PCM_24")
    print_ratio("24 bits against 16", build_detect_arguments(path, "--jobs", 1), wav)
    for minutes in (1, 5, 15, 30, 60):
        path = write_minutes(directory / "a.flac", minutes, 48_000)
        arguments = build_detect_arguments(path, "--jobs", 1)
        print_ratio(
            f"FLAC against decoding, {minutes} min", arguments, ["-c", DECODER_SCRIPT, path]
        )


def measure_loads(directory):
    def print_cost(title, path, audio_s):
        one, six = measure_commands(
            *(build_detect_arguments(path, "--jobs", 1, *model) for model in ((), SIX_SPECIES)),
            rounds=2,
        )
        speeds = (f"{audio_s / cost.cpu_s:,.0f} x, {cost.memory_mb:.0f} MB" for cost in (one, six))
        print(title, *speeds, sep=" | ")
        path.unlink()

    print("Audio | right-whale | north-atlantic")
    print_cost("2 kHz, 6 h", write_recording(directory / "sparse.wav", 6), 6 * 3600)
    simulate(
        directory / "song", species="humpback", rate_hz=RATE_HZ, minutes=15, calls_per_minute=18
    )
    song = np.concatenate(
        [soundfile.read(path)[0] for path in sorted(directory.glob("song/*.wav"))]
    )
    soundfile.write(path := directory / "song.wav", np.resize(song, 6 * 3600 * RATE_HZ), RATE_HZ)
    print_cost("2 kHz, 6 h of dense song", path, 6 * 3600)
    for rate_hz, minutes, channel_count in (
        (48_000, 60, 1),
        (48_000, 8, 8),
        (96_000, 30, 1),
        (384_000, 8, 1),
    ):
        path = write_minutes(directory / "high.wav", minutes, rate_hz, None, channel_count)
        title = f"{rate_hz // 1000} kHz, {channel_count} x {minutes} min"
        print_cost(title, path, 60 * minutes * channel_count)


if __name__ == "__main__":
    parts = {
        "start": measure_startup,
        "day": measure_day,
        "jobs": measure_jobs,
        "files": measure_many_files,
        "formats": measure_formats,
        "loads": measure_loads,
    }
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary_directory:
            parts[name](Path(temporary_directory))

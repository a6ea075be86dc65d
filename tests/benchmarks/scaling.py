"""Time commands at a base size and ten times that: python -m tests.benchmarks.scaling [NAME...]

The names are train, example, evaluate, labels, denoise, log and review. Each is a whole process,
run once on simulated input. Processor time includes workers; memory is the peak of the largest
process.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
import psutil
import soundfile

from tests.benchmarks.archive import LAUNCHER_SCRIPT, write_recording
from tests.benchmarks.one_example import write_clip
from tests.benchmarks.review import write_table
from tests.support.processes import UPCALL, read_process_memory_mb
from tests.support.review import make_event, run_review_server
from upcall.buoy.log.records import Detection, Run, Timestamp
from upcall.buoy.log.writer import LogWriter
from upcall.buoy.state import State
from upcall_train import simulate
from upcall_train.dataset.loader import load_dataset


def measure_command(*arguments):
    """Return processor time in seconds and peak memory in MB."""
    command = [sys.executable, "-S", "-c", LAUNCHER_SCRIPT, *UPCALL, *map(str, arguments)]
    *_, cpu_s, peak_mb = subprocess.check_output(command).split()
    return float(cpu_s), float(peak_mb)


def simulate_dataset(directory, minutes):
    simulate(directory / "audio", minutes=minutes, calls_per_minute=1.2)
    return directory / "audio"


def measure_train(directory, minutes):
    return measure_command(
        "train", simulate_dataset(directory, minutes), "-o", directory / "model.upcall"
    )


def measure_example(directory, minutes):
    """Fit new trees from one loud call, so that no built-in model shortens the work."""
    simulate(directory / "loud", minutes=1, snr_db=(15, 15), confusers_per_minute=0, seed=1)
    write_clip(load_dataset(directory / "loud").calls[0], 1, clip := directory / "clip.wav")
    audio, model = simulate_dataset(directory, minutes), directory / "model.upcall"
    return measure_command("train", audio, "--example", clip, "--base", "none", "-o", model)


def measure_labels(directory, label_count):
    """Read a directory with 100 labels for each recording. All recordings have one duration."""
    rng, rows = np.random.default_rng(0), ["file,start_s,end_s,low_hz,high_hz,label"]
    (audio := directory / "audio").mkdir()
    for index in range(label_count // 100):
        soundfile.write(audio / f"{index}.wav", rng.normal(0, 0.1, 120_000), 400)
        rows += [f"{index}.wav,{3 * n},{3 * n + 1.2},80,160,upcall" for n in range(100)]
    (audio / "labels.csv").write_text("\n".join(rows))
    return measure_command("labels", audio, "-o", directory / "labels.csv")


def measure_evaluate(directory, minutes):
    return measure_command(
        "evaluate", simulate_dataset(directory, minutes), "--report", directory / "report.html"
    )


def measure_denoise(directory, minutes):
    noisy = write_recording(directory / "noisy.wav", minutes / 60)
    return measure_command("denoise", noisy, "-o", directory / "clean.wav", "--method", "wiener")


def measure_log(directory, detections):
    with LogWriter(State(directory / "state"), Run("card")) as writer:
        call = make_event(0)
        writer.write(Detection(Timestamp(1.8e9 + 60 * n), call) for n in range(detections))
    return measure_command("log", directory / "state", "-o", directory / "calls.csv")


def measure_review(directory, detections):
    """Measure until it prints its address. `tests.benchmarks.review` times the page."""
    with run_review_server(write_table(directory, detections)) as (process, _):
        return sum(psutil.Process(process.pid).cpu_times()[:2]), read_process_memory_mb(
            process.pid, "VmHWM"
        )


BASE_SIZES = {
    measure_train: (45, "minutes"),
    measure_example: (45, "minutes"),
    measure_evaluate: (60, "minutes"),
    measure_labels: (10_000, "labels"),
    measure_denoise: (60, "minutes"),
    measure_log: (20_000, "detections"),
    measure_review: (20_000, "detections"),
}
COMMANDS = {command.__name__.removeprefix("measure_"): command for command in BASE_SIZES}


def measure_at_size(command, size):
    with tempfile.TemporaryDirectory() as directory:
        return command(Path(directory), size)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(COMMANDS))
def main(names):
    print("| Command | Base size | CPU, s | Memory, MB | Ten times: CPU, s | Memory, MB |")
    print("|---|---|---|---|---|---|")
    for name in names or COMMANDS:
        size, unit = BASE_SIZES[COMMANDS[name]]
        costs = [measure_at_size(COMMANDS[name], times * size) for times in (1, 10)]
        cells = " | ".join(f"{cpu_s:.1f} | {peak_mb:.0f}" for cpu_s, peak_mb in costs)
        print(f"| `{name}` | {size:,} {unit} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

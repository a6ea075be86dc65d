"""Measure training from one example: python -m tests.benchmarks.one_example DIR

DIR contains the labelled directories `train` and `test`, with one class. Each example is a call
of `train`, evenly spaced among its labels. The model searches the audio of `train` without its
labels, which then supply the verdicts on the most informative detections.
"""

import json
import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
import soundfile

from tests.support.processes import UPCALL
from upcall.audio import Recording
from upcall.model.archive import load_model
from upcall_train.dataset.loader import load_dataset
from upcall_train.evaluation.matching import match_events
from upcall_train.labels import Label
from upcall_train.review import Verdict, export_labels, open_review
from upcall_train.review.options import ReviewOptions
from upcall_train.review.view_model import DetectionViewModel

REVIEW_THRESHOLD = 0.05


def run_upcall(*arguments: object) -> str:
    process = subprocess.run(
        [*UPCALL, *map(str, arguments)], check=False, capture_output=True, text=True
    )
    if process.returncode:
        raise click.ClickException(process.stderr.strip().splitlines()[-1])
    return process.stdout


def write_clip(call: Label, margin_in_calls: float, path: Path) -> None:
    margin_s = margin_in_calls * (call.end_s - call.start_s)
    with Recording(call.file) as audio:
        span = (round(s * audio.rate_hz) for s in (call.start_s - margin_s, call.end_s + margin_s))
        soundfile.write(path, audio.read(*span), audio.rate_hz, "FLOAT")


def review_by_labels(table: Path, model: Path, calls: list[Label], verdict_count: int) -> Path:
    with open_review(table) as review:
        matches = match_events(review.list_events(), calls)
        options = ReviewOptions(load_model(model).thresholds)
        order = DetectionViewModel(review, options).sort_indices("informative")
        for index in order[:verdict_count].tolist():
            verdict = Verdict.REJECTED if matches[index] is None else Verdict.ACCEPTED
            review.set_verdict([index], verdict)
        return export_labels(review).output_directory


def measure_model(name: str, model: Path, directory: Path) -> float:
    [metrics] = json.loads(run_upcall("evaluate", directory, "--model", model, "--json")).values()
    precision = float(metrics["average_precision"])
    print(f"{name:28} average precision {precision:.3f}  F1 {metrics['f1']:.3f}", flush=True)
    return precision


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--examples", "example_count", default=5, show_default=True)
@click.option("--verdicts", "verdict_count", default=50, show_default=True)
@click.option("--margin", default=2.0, show_default=True, help="Of a clip, in call durations.")
@click.option("--all-labels/--no-all-labels", default=True, help="Also train on all labels.")
@click.option("--keep", type=click.Path(path_type=Path), help="A new directory for the models.")
def main(
    data: Path,
    example_count: int,
    verdict_count: int,
    margin: float,
    all_labels: bool,
    keep: Path | None,
) -> None:
    train, test = data.resolve() / "train", data / "test"
    calls, results = load_dataset(train).calls, []
    with TemporaryDirectory() as temporary_directory:
        root = keep or Path(temporary_directory)
        for index in range(example_count):
            (directory := root / f"example-{index + 1}").mkdir(parents=True)
            clip, table = directory / "clip.wav", directory / "calls.csv"
            first, second = directory / "first.upcall", directory / "second.upcall"
            write_clip(calls[int((index + 0.5) * len(calls) / example_count)], margin, clip)
            try:
                run_upcall("train", train, "--example", clip, "--base", "none", "-o", first)
                before = measure_model(directory.name, first, test)
                run_upcall(
                    "detect", train, "--model", first, "--threshold", REVIEW_THRESHOLD, "-o", table
                )
                verdicts = review_by_labels(table, first, calls, verdict_count)
            except click.ClickException as error:
                print(f"{directory.name} counts as 0: {error.message}")
                results.append((0.0, 0.0))
                continue
            try:
                run_upcall("train", verdicts, "-o", second)
            except click.ClickException as error:
                print(f"{directory.name} keeps its first model: {error.message}")
                second = first
            results.append(
                (before, measure_model(f"  after {verdict_count} verdicts", second, test))
            )
        before, after = map(median, zip(*results, strict=True))
        print(f"Median average precision: {before:.3f}, and {after:.3f} after the verdicts")
        if all_labels:
            run_upcall("train", train, "--base", "none", "-o", root / "all-labels.upcall")
            measure_model("all labels", root / "all-labels.upcall", test)


if __name__ == "__main__":
    main()

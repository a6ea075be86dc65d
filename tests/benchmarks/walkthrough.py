"""Evaluate training on verdicts: DATA=DIR python -m tests.benchmarks.walkthrough

DIR contains right-whale/train and right-whale/test. The training labels supply the verdicts: a
detection that matches a labelled call is accepted, and any other is rejected.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.processes import UPCALL
from upcall_train.dataset.loader import load_dataset
from upcall_train.evaluation.matching import match_events
from upcall_train.review import Verdict, export_labels, open_review

METRIC_NAMES = ("average_precision", "precision", "recall", "f1", "false_per_hour")


def run_upcall(*arguments):
    command = [*UPCALL, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def review_by_labels(table, labelled_directory):
    with open_review(table) as review:
        matches = match_events(review.list_events(), load_dataset(labelled_directory).calls)
        review.set_verdict(
            [i for i, call in enumerate(matches) if call is not None], Verdict.ACCEPTED
        )
        review.set_verdict([i for i, call in enumerate(matches) if call is None], Verdict.REJECTED)
        return export_labels(review)


def main():
    if "DATA" not in os.environ:
        sys.exit(__doc__)
    data = Path(os.environ["DATA"]).resolve() / "right-whale"

    def print_metrics(name, model):
        (metrics,) = json.loads(
            run_upcall("evaluate", data / "test", "--model", model, "--json")
        ).values()
        print(f"{name:24}", *(f"{key} {metrics[key]:.3f} " for key in METRIC_NAMES), flush=True)

    with TemporaryDirectory() as temporary_directory:
        table, model = (
            Path(temporary_directory) / "calls.csv",
            Path(temporary_directory) / "site.upcall",
        )
        run_upcall("detect", data / "train", "-o", table)
        summary = review_by_labels(table, data / "train")
        print(f"{summary.call_count} accepted, {summary.negative_count} rejected")
        print_metrics("built-in", "right-whale")
        for name, arguments in {
            "verdicts, with --base": (summary.output_directory, "--base", "right-whale"),
            "verdicts, --base none": (summary.output_directory, "--base", "none"),
            "all labels, with --base": (data / "train", "--base", "right-whale"),
        }.items():
            run_upcall("train", *arguments, "-o", model)
            print_metrics(name, model)


if __name__ == "__main__":
    main()

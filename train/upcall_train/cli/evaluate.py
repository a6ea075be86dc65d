import json
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from upcall.cli.info import format_tree
from upcall.cli.options import model_option, threshold_option
from upcall.util.extras import require_extra
from upcall_train.cli.label_options import label_options

if TYPE_CHECKING:
    from upcall_train.evaluation.evaluator import Evaluation


def _format_table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    )


def _format_evaluation(evaluation: "Evaluation") -> str:
    from upcall_train.evaluation.summary import (
        build_comparison_tables,
        describe_intervals,
        summarize_evaluation,
    )

    tables = build_comparison_tables(evaluation)
    other_classes = {
        key: metrics
        for key, metrics in summarize_evaluation(evaluation).items()
        if key not in tables and key not in evaluation.comparisons
    }
    parts = [format_tree(other_classes), *map(_format_table, tables.values())]
    if tables:
        parts.append(textwrap.fill(describe_intervals(evaluation), 80))
    return "\n\n".join(filter(None, parts))


@click.command("evaluate")
@click.argument("directories", metavar="DIR...", nargs=-1, required=True)
@model_option
@click.option("--labels", metavar="FILE", help="A label table to use in place of those in DIR.")
@threshold_option
@click.option(
    "--report",
    metavar="FILE.html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a page of curves, misses and false alarms.",
)
@click.option(
    "--one-class", is_flag=True, help="Count calls of any name as each model's one class."
)
@click.option("--channel", type=click.IntRange(1), help="The channel of labels that name none.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@label_options
@require_extra("train")
def command(
    directories: tuple[str, ...], report: Path | None, as_json: bool, **options: Any
) -> None:
    """Score models on labelled recordings or clips.

    Several models of one class are printed side by side, and compared with the first.
    """
    from upcall_train.evaluation.evaluator import evaluate
    from upcall_train.evaluation.summary import summarize_evaluation

    if report:
        from upcall.util.output_guard import check_replaceable
        from upcall_train.plotting.html_page import REPORT_OUTPUT

        check_replaceable(report, REPORT_OUTPUT)
    evaluation = evaluate(directories, progress=True, **options)
    if report:
        from upcall_train.evaluation.report import write_report

        write_report(evaluation, report)
    if as_json:
        click.echo(json.dumps(summarize_evaluation(evaluation), indent=1))
    else:
        click.echo(_format_evaluation(evaluation))

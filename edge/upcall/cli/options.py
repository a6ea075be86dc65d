"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

from upcall.events.writers import FORMATS


def add_output_options[F: Callable[..., Any]](command: F) -> F:
    """Add `output` and `output_format`, for `write_events`."""
    command = click.option(
        "--format",
        "output_format",
        type=click.Choice(list(FORMATS), case_sensitive=False),
        help="Format of the detections. By default the output's extension decides, or csv.",
    )(command)
    return click.option(
        "-o", "--output", metavar="FILE", help="Write here and not to standard output."
    )(command)


def _parse_thresholds(
    _context: click.Context, _option: click.Parameter, values: tuple[str, ...]
) -> float | dict[str, float] | None:
    thresholds = {}
    for value in values:
        label, _, number = value.rpartition("=")
        thresholds[label] = click.FLOAT(number)
        if not 0 <= thresholds[label] <= 1:
            raise click.BadParameter(f"{number} is not from 0 to 1")
    if "" in thresholds and len(thresholds) > 1:
        raise click.BadParameter("give one P for all classes, or LABEL=P for each, not both")
    return thresholds.get("", thresholds or None)


model_option = click.option(
    "--model",
    multiple=True,
    default=["right-whale"],
    show_default=True,
    metavar="MODEL",
    help="A model file, or the name of a built-in model. May be repeated.",
)
threshold_option = click.option(
    "--threshold",
    multiple=True,
    metavar="P",
    callback=_parse_thresholds,
    help="Lowest score to report, from 0 to 1, or LABEL=P for one class. By default the model's.",
)

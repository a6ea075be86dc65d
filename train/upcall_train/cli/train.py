from pathlib import Path
from typing import Any

import click

from upcall.cli.info import format_tree, summarize_model
from upcall.util.extras import require_extra
from upcall_train.cli.label_options import label_options

_POSITIVE = click.FloatRange(0, 1e6, min_open=True)


@click.command("train")
@click.argument("directories", metavar="DIR...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="MODEL",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The model file to write.",
)
@click.option(
    "--example",
    "examples",
    multiple=True,
    metavar="CLIP",
    help="A clip of the call. DIR is then unlabelled audio to search. May be repeated.",
)
@click.option("--labels", metavar="FILE", help="A label table to use in place of those in DIR.")
@click.option(
    "--features",
    type=click.Choice(["shape", "paper"]),
    default="shape",
    show_default=True,
    help="Shape over time and frequency, or the paper's four waveform moments.",
)
@click.option("--denoise", metavar="METHOD", help="subtraction, wiener, emd, eemd or vmd.")
@click.option(
    "--base",
    metavar="MODEL",
    help="Adapt this model, from few labels or none. By default a built-in that suits the "
    "calls is the base; `none` prevents that.",
)
@click.option(
    "--false-per-hour",
    type=click.FloatRange(0),
    help="Set the threshold for this false alarm rate, and not for the best F1.",
)
@click.option(
    "--rate",
    "rate_hz",
    type=click.IntRange(20, 512_000),
    metavar="HZ",
    help="Sample rate of the analysis.",
)
@click.option(
    "--band", "band_hz", type=(float, float), metavar="LOW_HZ HIGH_HZ", help="The calls' band."
)
@click.option("--window", "window_s", type=_POSITIVE, metavar="SECONDS", help="Length of a window.")
@click.option("--augment/--no-augment", default=True, help="Multiply the calls, among confusers.")
@click.option("--one-class", metavar="NAME", help="Treat all calls as one class of this name.")
@click.option("--channel", type=click.IntRange(1), help="The channel of labels that name none.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True)
@label_options
@require_extra("train")
def command(directories: tuple[str, ...], output: Path, **options: Any) -> None:
    """Train a model on labelled recordings or clips, or from an example of the call."""
    from upcall.model.archive import MODEL_OUTPUT, save_model
    from upcall.util.output_guard import check_replaceable
    from upcall_train.few_shot.dispatch import train

    check_replaceable(output, MODEL_OUTPUT)
    model = train(directories, **options)
    save_model(model, output)
    click.echo(format_tree(summarize_model(model)["classes"]))
    has_validation = any(class_model.validation for class_model in model.classes)
    note = " The validation figures are out of fold." if has_validation else ""
    click.echo(f"Wrote {output}.{note}", err=True)

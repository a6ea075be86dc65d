import gc
import logging
import sys
from pathlib import Path

import click

from upcall.cli.options import add_output_options, model_option, threshold_option
from upcall.cli.presence_options import deployments_option


@click.command("detect")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@model_option
@add_output_options
@threshold_option
@click.option(
    "--channel",
    type=click.IntRange(1),
    multiple=True,
    metavar="N",
    help="Search only this channel, counting from 1. May be repeated.",
)
@click.option(
    "--timezone",
    metavar="ZONE",
    help="The zone of recordings that state none: UTC, -05:00 or America/New_York.",
)
@deployments_option
@click.option(
    "--clips",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="Save each detection's audio in this directory.",
)
@click.option(
    "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Cores to use. By default, all."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress and no summary.")
def command(
    paths: tuple[str, ...],
    model: tuple[str, ...],
    output: str | None,
    output_format: str | None,
    threshold: float | dict[str, float] | None,
    channel: tuple[int, ...],
    timezone: str | None,
    deployments: Path | None,
    clips: str | None,
    jobs: int | None,
    scheduler: str | None,
    quiet: bool,
) -> None:
    """Find calls in WAV, FLAC and AIFF files, and in directories of them.

    With -o NAME.csv, NAME.effort.csv lists what was analysed and its noise level, and an
    interrupted scan resumes when the command is run again. With -o DIR/, each recording gets a
    file of its own. The exit status is 1 if any file could not be read.
    """
    # Imports create no garbage, yet collecting during them and at exit takes 10 % of a short run.
    gc.disable()
    from upcall.scan import Scan
    from upcall.scan.output import choose_scan_format, write_scan

    gc.freeze()
    gc.enable()

    # Dask logs a traceback for a lost scheduler, which the scan reports in a line.
    logging.getLogger("distributed.client").disabled = True
    format = choose_scan_format(output, output_format)
    writes_to_terminal = output in (None, "-") and sys.stdout.isatty()
    progress = not (quiet or writes_to_terminal)
    options = threshold, jobs, channel, timezone, scheduler, clips, progress
    with Scan(paths, model, *options, deployments=deployments) as scan:
        event_count = write_scan(scan, output, format)
    if not quiet:
        minutes = scan.duration_s / 60
        duration_text = f"{minutes:.1f} min" if minutes < 120 else f"{minutes / 60:.1f} h"
        click.echo(
            f"detections: {event_count}; recordings: {len(scan.sources)} ({duration_text})",
            err=True,
        )
    if scan.problems:
        raise click.ClickException(
            f"{len(scan.problems)} of the files could not be read completely, as listed above"
        )

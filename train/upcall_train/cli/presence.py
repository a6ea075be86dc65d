import os
from collections import Counter
from pathlib import Path

import click

from upcall.cli.presence_options import deployments_option, rule_option
from upcall.util.extras import require_extra


@click.command("presence")
@click.argument(
    "sources",
    metavar="SOURCE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
)
@deployments_option
@click.option(
    "--review",
    "review_directories",
    metavar="DIR",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The verdicts of `review -o DIR`. Give one for each SOURCE, in the same order.",
)
@click.option(
    "--period",
    type=click.Choice(["day", "hour"], case_sensitive=False),
    default="day",
    show_default=True,
    help="The UTC period of each row.",
)
@rule_option
@click.option("-o", "--output", metavar="FILE", help="Write here and not to standard output.")
@click.option(
    "--report",
    metavar="FILE.html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a page of figures.",
)
@click.option(
    "--pars",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write daily results for NOAA's Passive Acoustic Reporting System.",
)
@click.option(
    "--accept-code",
    "accepted_codes",
    metavar="CODE",
    multiple=True,
    help="A PARS code that NOAA has issued since version 1.0. May be repeated.",
)
@require_extra("train")
def command(
    sources: tuple[Path, ...],
    deployments: Path | None,
    review_directories: tuple[Path, ...],
    period: str,
    rules: dict[str, int],
    output: str | None,
    report: Path | None,
    pars: Path | None,
    accepted_codes: tuple[str, ...],
) -> None:
    """Tabulate presence by site, class and day.

    Each SOURCE is a file from `upcall detect -o` or `upcall shore -o`, a buoy's state
    directory, or the store of `upcall serve`. Its verdicts from `upcall review` decide each
    result.
    """
    # Polars reads this on import. By default its allocator holds freed pages for 1.5 s, which
    # adds up to 250 MB to the peak for a million detections.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0")
    from upcall.util.output_guard import check_replaceable
    from upcall_train.presence.summary import PRESENCE_OUTPUT, compute_presence

    check_replaceable(output, PRESENCE_OUTPUT)
    if report:
        from upcall_train.plotting.html_page import REPORT_OUTPUT

        check_replaceable(report, REPORT_OUTPUT)
    presence = compute_presence(sources, deployments, period, rules, review_directories)
    presence.write_csv(output)
    counts = Counter(presence.rows["result"])
    summary = ", ".join(f"{count} {result}" for result, count in counts.most_common())
    click.echo(f"Results by site, class and {period}: {summary}", err=True)
    if report:
        from upcall_train.presence.report import write_report

        write_report(presence, report)
    if pars:
        presence.write_pars(pars, accepted_codes)

import getpass
import logging
import signal
import sys
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from upcall.cli.presence_options import deployments_option, rule_option
from upcall.util.extras import require_extra

if TYPE_CHECKING:
    from upcall.model.model import Model
    from upcall_train.review import ReviewSession
    from upcall_train.review.view_model import DetectionViewModel

_log = logging.getLogger(__name__)


@click.command("review")
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option(
    "-o", "--output", "output_directory", metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Directory for the verdicts and their labels.  [default: NAME.review, beside SOURCE]",
)  # fmt: skip
@click.option(
    "--by-day", is_flag=True, help="Start site by site and day by day. Implied by the next two."
)
@deployments_option
@rule_option
@click.option(
    "--analyst", metavar="NAME", default=getpass.getuser, envvar="UPCALL_ANALYST",
    help="The name to record with each verdict.  [default: your user name]",
)  # fmt: skip
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N",
    help="Port on this machine; 0 selects a free one.  [default: 8642, if free]",
)  # fmt: skip
@click.option(
    "--model", metavar="MODEL", help="The model of the detections, whose thresholds set the orders."
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Sort by distance from this score.",
)
@click.option(
    "--scanned", multiple=True, type=click.Path(exists=True, path_type=Path), metavar="PATH",
    help="The audio given to `detect`, to count as effort if SOURCE has no effort file.",
)  # fmt: skip
@click.option("--timezone", metavar="ZONE", help="Time zone of the file names in --scanned.")
@click.option("--no-browser", is_flag=True, help="Only print the page's URL.")
@click.option("--export", "only_export", is_flag=True, help="Write the labels again, and exit.")
@require_extra("train")
def command(
    source: Path,
    output_directory: Path | None,
    by_day: bool,
    deployments: Path | None,
    rules: dict[str, int],
    analyst: str,
    port: int | None,
    model: str | None,
    threshold: float | None,
    scanned: tuple[Path, ...],
    timezone: str | None,
    no_browser: bool,
    only_export: bool,
) -> None:
    """Review detections in a browser.

    SOURCE is a file from `detect`, `log` or `shore`, a buoy's state directory, or the store of a
    stopped `upcall serve`. Its detections are never modified. Each verdict is saved immediately, in
    a directory that `upcall train` accepts.
    """
    from upcall.audio import find_audio
    from upcall.audio.filename_time import parse_zone
    from upcall.deployments import Deployments, read_deployments
    from upcall.model.archive import load_model
    from upcall_train.few_shot.model_discovery import is_example_model
    from upcall_train.presence.tallies import read_tallies
    from upcall_train.review import export_labels, open_review
    from upcall_train.review.options import ReviewOptions
    from upcall_train.review.verdict_input import normalize_analyst
    from upcall_train.review.view_model import DetectionViewModel

    source_model = load_model(model) if model else None
    options = ReviewOptions(
        deployments=read_deployments(deployments) if deployments else Deployments(),
        rules=rules,
        analyst=normalize_analyst(analyst),
        scanned=find_audio(scanned) if scanned else (),
        zone=parse_zone(timezone) if timezone else None,
        read_tallies=partial(read_tallies, source),
    )
    with open_review(source, output_directory) as review:
        _warn_about_source(review)
        if not only_export:
            labels = set(review.table["label"][: review.source_count].unique())
            source_model = source_model or _find_nearby_model(source, labels)
            order = "informative" if source_model and is_example_model(source_model) else "time"
            options = replace(
                options,
                thresholds=source_model.resolve_thresholds(threshold)
                if source_model
                else threshold,
                default_order="day" if by_day or deployments or rules else order,
            )
            _serve_page(DetectionViewModel(review, options), port, not no_browser)
        click.echo(export_labels(review), err=True)
    if output_directory:
        click.echo(f"`upcall presence` needs --review {output_directory} to use these.", err=True)


def _find_nearby_model(source: Path, labels: set[str]) -> "Model | None":
    """A detections file does not name its model, so one from an example is matched by label."""
    from upcall_train.few_shot.model_discovery import find_example_models

    return next((m for m in find_example_models([source]) if set(m.labels) == labels), None)


def _warn_about_source(review: "ReviewSession") -> None:
    from upcall_train.results.detections_file import FileSource

    if isinstance(review.source, FileSource) and (missing := review.source.list_missing_files()):
        _log.warning(
            "Recordings not found: %d, such as %s. Their detections show only a pitch track: "
            "use the working directory of `upcall detect`",
            len(missing), missing[0],
        )  # fmt: skip
    if review.unmatched_count:
        _log.warning(
            "Verdicts that match no detection in the source: %d. They are listed and exported",
            review.unmatched_count,
        )


def _serve_page(view_model: "DetectionViewModel", port: int | None, open_browser: bool) -> None:
    """Serve until Ctrl-C, SIGTERM or SIGHUP."""
    from upcall_train.review.label_export import export_in_background
    from upcall_train.review.server import create_app, create_server, serve_in_background

    # Rendering releases the GIL often, and would wait 5 ms each time during an export.
    sys.setswitchinterval(2e-4)
    review, server = view_model.review, create_server(create_app(view_model), port)
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # nohup ignores SIGHUP.
            signal.signal(signal_number, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        export_in_background(review),
        serve_in_background(server) as url,
    ):
        click.echo(url)
        click.echo(
            f"{review.source_count:,} detections. Ctrl-C stops; verdicts are kept.", err=True
        )
        if sys.stdout.isatty() and open_browser:
            click.launch(url)
        # Python runs signal handlers only in the main thread, and a signal that another thread
        # receives does not interrupt an unbounded wait here.
        while True:
            time.sleep(0.1)

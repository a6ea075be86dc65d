import sys
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click

from upcall.buoy.state import State
from upcall.cli.buoy_options import (
    add_source_options,
    parse_time_option,
    select_given_options,
    state_argument,
)
from upcall.cli.options import threshold_option
from upcall.events.event import Event

# Blocking these optional modules saves 5 MB of resident memory. Python's built-in SHA-256
# replaces OpenSSL's, and no model file uses these compressors.
_OPTIONAL_MODULES = ("_hashlib", "bz2", "lzma")


def _print_events(events: Iterator[Event]) -> None:
    from upcall.events.writers import write_events

    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    write_events(events)


@click.command("run")
@state_argument
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="MODEL",
    help="Install this model first, and use it from now on. May be repeated.",
)
@add_source_options
@threshold_option
@click.option(
    "--record-rate",
    "record_rate_hz",
    type=int,
    metavar="HZ",
    help="Record all audio at this rate, to FLAC files in STATE/recordings.",
)
@click.option(
    "--start", metavar="TIME", callback=parse_time_option, help="When a replay began, in UTC."
)
@click.option("--timezone", metavar="ZONE", help="Of the time in a replayed file's name.")
def command(
    state: State,
    models: tuple[str, ...],
    start: datetime | None,
    timezone: str | None,
    **settings: Any,
) -> None:
    """Listen, and log detections in the directory STATE.

    Options override STATE/settings.toml. A file is replayed as fast as possible. Each detection
    is printed as CSV once it is synced to disk.
    """
    for module_name in _OPTIONAL_MODULES:
        sys.modules.setdefault(module_name, None)  # type: ignore[arg-type]
    from upcall.audio.filename_time import parse_zone
    from upcall.buoy.runtime.service import run_buoy

    zone = parse_zone(timezone) if timezone else None
    run_buoy(
        state,
        models,
        start=start,
        timezone=zone,
        report=_print_events,
        **select_given_options(settings),
    )

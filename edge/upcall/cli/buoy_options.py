"""Arguments and options that the buoy's commands share."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from upcall.buoy.state import State
from upcall.util.utc import parse_utc


def _create_state(_context: click.Context, _parameter: click.Parameter, directory: str) -> State:
    return State(directory)


state_argument = click.argument("state", type=click.Path(file_okay=False), callback=_create_state)


def add_source_options[F: Callable[..., Any]](command: F) -> F:
    """Add the settings that describe the audio, each None unless it is given."""
    for option in (
        click.option(
            "--sample-format",
            type=click.Choice(["int16", "int32", "float32"], case_sensitive=False),
            help="Of the sound card or standard input, little-endian.  [default: int16]",
        ),
        click.option("--channels", type=int, help="Of the sound card or standard input."),
        click.option("--rate", "rate_hz", type=int, metavar="HZ", help="The sample rate."),
        click.option(
            "--source",
            metavar="FILE|-|DEVICE",
            help="A recording, raw samples on standard input, or (part of) a sound card's name.",
        ),
    ):
        command = option(command)
    return command


def select_given_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def parse_time_option(
    _context: click.Context, _parameter: click.Parameter, text: str | None
) -> datetime | None:
    """A callback for options that take an ISO 8601 date or time, in UTC by default."""
    if text is None:
        return None
    try:
        return parse_utc(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not like 2027-03-01 or 2027-03-01T14:30Z") from None

"""Command-line options of the label parser."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from upcall.util.extras import require_extra

_DECIMAL_SEPARATORS = {"point": ".", "comma": ","}
_OPTIONS = (
    click.option(
        "--column",
        "_columns",
        multiple=True,
        metavar="FIELD=NAME",
        help="Map a label field to a column name, a column number or none. The fields are "
        "file, start, end, duration, time, date, low, high, label, channel, verdict, annotator "
        "and site.",
    ),
    click.option(
        "--decimal",
        "_decimal",
        type=click.Choice(list(_DECIMAL_SEPARATORS), case_sensitive=False),
        help="The labels' decimal separator, if it is ambiguous.",
    ),
    click.option("--sheet", "_sheet", metavar="NAME", help="The sheet that contains the labels."),
    click.option(
        "--call-length",
        "_call_s",
        type=click.FloatRange(0, 3600, min_open=True),
        metavar="SECONDS",
        help="The duration assigned to point labels.",
    ),
    click.option("--unnamed", "_unnamed", metavar="NAME", help="The class of unlabelled calls."),
    click.option(
        "--timezone",
        "_timezone",
        metavar="ZONE",
        help="The time zone of recordings' names and labels' clock times that state none.",
    ),
    click.option(
        "--label-timezone",
        "_label_timezone",
        metavar="ZONE",
        help="The time zone of the labels' clock times, if it differs from --timezone.",
    ),
    click.option(
        "--date-order",
        "_date_order",
        type=click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
        help="The order of day, month and year in the labels' dates, if it is ambiguous.",
    ),
)


def label_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and pass them on as one argument, `label_options`."""

    @wraps(command)
    def run_command(
        *arguments: Any,
        _columns: tuple[str, ...],
        _decimal: str | None,
        _sheet: str | None,
        _call_s: float | None,
        _unnamed: str | None,
        _timezone: str | None,
        _label_timezone: str | None,
        _date_order: str | None,
        **other_options: Any,
    ) -> None:
        with require_extra("train"):
            from upcall.audio.filename_time import parse_zone
            from upcall_train.labels import UNNAMED, LabelOptions

        pairs = [column.partition("=") for column in _columns]
        if not all(name for _, _, name in pairs):
            raise click.BadParameter("write FIELD=NAME, as in start=onset", param_hint="--column")
        columns = {field.strip().lower(): name.strip() for field, _, name in pairs}
        decimal_separator = _DECIMAL_SEPARATORS.get(_decimal or "")
        options = LabelOptions(
            columns,
            decimal_separator,
            _sheet,
            _call_s,
            _unnamed or UNNAMED,
            timezone=parse_zone(_timezone) if _timezone else None,
            label_timezone=parse_zone(_label_timezone) if _label_timezone else None,
            date_order=_date_order,
        )
        command(*arguments, label_options=options, **other_options)

    for option in reversed(_OPTIONS):
        option(run_command)
    return run_command

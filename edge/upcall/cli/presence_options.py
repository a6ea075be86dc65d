"""Options of the commands that group detections by site and period."""

from pathlib import Path

import click


def _parse_rules(
    _context: click.Context, _option: click.Parameter, values: tuple[str, ...]
) -> dict[str, int]:
    pairs = (value.rpartition("=") for value in values)
    return {label.strip(): click.IntRange(min=1)(count) for label, _, count in pairs}


rule_option = click.option(
    "--rule",
    "rules",
    multiple=True,
    metavar="LABEL=N",
    envvar="UPCALL_RULE",
    show_envvar=True,
    callback=_parse_rules,
    help="Confirmed calls that make a class detected, or N alone for all classes. "
    "By default 3, with humpback=1 and fin=4. May be repeated.",
)
deployments_option = click.option(
    "--deployments",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A CSV or .xlsx table of each directory's or buoy's site, position, zone and calibration.",
)

from typing import Any

import click

from upcall.buoy.state import State
from upcall.cli.buoy_options import add_source_options, select_given_options


@click.command("doctor")
@click.argument("state", type=click.Path(file_okay=False), default=".")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="MODEL",
    help="Check this model and not the installed ones. May be repeated.",
)
@click.option("--port", metavar="DEVICE", help="Check the bridge's serial port too.")
@add_source_options
def command(state: str, models: tuple[str, ...], port: str | None, **settings: Any) -> None:
    """Check device, levels, clock, disk, model and speed.

    It changes nothing in STATE. The exit status is 1 if any check fails.
    """
    from upcall.buoy.diagnostics import run_diagnostics

    failed = False
    for topic, verdict, detail in run_diagnostics(
        State(state), models, port, **select_given_options(settings)
    ):
        click.echo(f"{verdict:<8}{topic:<10}{detail}")
        failed |= verdict == "FAILED"
    raise SystemExit(int(failed))

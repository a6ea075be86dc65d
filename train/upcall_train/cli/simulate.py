from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from upcall.model.catalog import BUILT_IN, DEFAULT_MODEL
from upcall.util.extras import require_extra


@click.command("simulate", context_settings={"show_default": True})
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new or empty directory.",
)
@click.option(
    "--archive",
    is_flag=True,
    help="Write a duty-cycled archive of three sites, 30 days and three species, with its "
    "deployments and true daily presence. Only --seed applies.",
)
@click.option("--minutes", type=float, default=10, help="Length of all the recordings together.")
@click.option("--species", type=click.Choice(BUILT_IN), default=DEFAULT_MODEL)
@click.option(
    "--calls-per-minute",
    type=click.FloatRange(0, 600),
    help="By default 4, or fewer if the calls are long.",
)
@click.option(
    "--confusers-per-minute",
    type=click.FloatRange(0, 600),
    help="By default 6, or fewer if they are long.",
)
@click.option(
    "--snr",
    "snr_db",
    type=(float, float),
    metavar="LOW_DB HIGH_DB",
    help="Range of the calls' power over the noise's, in their band. By default from "
    "barely visible to clear, which is 0 to 15 for right whales.",
)
@click.option(
    "--rate",
    "rate_hz",
    type=click.IntRange(20, 512_000),
    metavar="HZ",
    help="Sample rate. By default the species', or that of --calls.",
)
@click.option("--noise", metavar="PATH", help="Your own call-free audio, as the background.")
@click.option(
    "--calls", metavar="DIR", help="A labelled directory whose real calls are to be embedded."
)
@click.option("--seed", type=click.IntRange(0), default=0)
@require_extra("train")
def command(output: Path, archive: bool, seed: int, **options: Any) -> None:
    """Write recordings of calls among confusers, with their labels."""
    from upcall_train.simulation.archive import simulate_archive
    from upcall_train.simulation.recordings import simulate

    context = click.get_current_context()
    given_options = [
        parameter.opts[0]
        for parameter in context.command.params
        if parameter.name in options
        and context.get_parameter_source(parameter.name) is not ParameterSource.DEFAULT
    ]
    if archive and given_options:
        raise click.UsageError(f"--archive cannot be combined with {', '.join(given_options)}")
    if archive:
        calls = simulate_archive(output, seed=seed)
    else:
        calls = simulate(output, seed=seed, **options)
    click.echo(f"Wrote {len(calls)} calls to {output}", err=True)

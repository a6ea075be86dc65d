import signal
from contextlib import suppress
from pathlib import Path

import click

from upcall.cli.info import format_tree
from upcall.util.extras import require_extra


@click.command("demo")
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to work.  [default: upcall-demo, or upcall-fleet with --fleet]",
)
@click.option("--fleet", is_flag=True, help="Run a simulated fleet and its shore service instead.")
def command(output: Path | None, fleet: bool) -> None:
    """Simulate, train, compile, detect and score, then detect six species."""
    if fleet:
        _run_fleet(output or Path("upcall-fleet"))
    else:
        _run_workflow(output or Path("upcall-demo"))


@require_extra("serve")
def _run_fleet(output: Path) -> None:
    from upcall_train.fleet_demo.fleet import run_fleet_demo

    for number in (signal.SIGINT, signal.SIGTERM):  # A background job inherits SIGINT as ignored.
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        run_fleet_demo(output, click.echo)


@require_extra("train")
def _run_workflow(output: Path) -> None:
    from upcall_train.demo import prepare_directory, run_species_demo, run_training_demo
    from upcall_train.evaluation.summary import summarize_evaluation

    prepare_directory(output)
    click.echo(format_tree(summarize_evaluation(run_training_demo(output))))
    click.echo("\nThe built-in north-atlantic, on simulated calls:")
    click.echo(f"{'label':10}{'calls':>6}{'recall':>8}{'precision':>11}")
    for label, metrics in run_species_demo(output).figures.items():
        click.echo(
            f"{label:10}{metrics['calls']:6.0f}{metrics['recall']:8.2f}{metrics['precision']:11.2f}"
        )
    click.echo(f"Open {output / 'detections.png'} and {output / 'species.png'}.", err=True)

import click

from upcall.buoy.state import State
from upcall.cli.buoy_options import state_argument


@click.command("rollback")
@state_argument
def command(state: State) -> None:
    """Go back to the models before the last install."""
    from upcall.buoy.model_store.history import roll_back_models

    click.echo(f"Back to {roll_back_models(state)}.", err=True)

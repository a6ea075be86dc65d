from pathlib import Path

import click

_PROBABILITY = click.FloatRange(0, 1)


@click.command("modem")
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--fail", type=_PROBABILITY, default=0, help="Probability that a satellite session fails."
)
@click.option(
    "--garble", type=_PROBABILITY, default=0, help="Probability that a transfer has a bad byte."
)
@click.option(
    "--hang", type=_PROBABILITY, default=0, help="Probability of 20 s of silence after a command."
)
@click.option("--seed", type=int, help="Seed of the faults.")
@click.option("--speed", type=click.FloatRange(1, 10_000), default=1, help="Run this much faster.")
def command(
    directory: Path, fail: float, garble: float, hang: float, seed: int | None, speed: float
) -> None:
    """Simulate an Iridium modem, to try the bridge with no hardware.

    Give the bridge DIR/port. What it sends appears in DIR/received, and a command that you
    put in DIR/mailbox reaches it with the next session. Ctrl-C ends it.
    """
    import signal
    from contextlib import closing, suppress

    from upcall_bridge.simulation.iridium_modem import FaultRates, SimulatedModem

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    fault_rates = FaultRates(fail, garble, hang)
    with (
        closing(SimulatedModem(directory, fault_rates, seed, speed)) as modem,
        suppress(KeyboardInterrupt),
    ):
        click.echo(modem.port)
        while True:
            modem.serve(wait_s=60)

import click


@click.command("key")
def command() -> None:
    """Print your public key, for `upcall trust` on a buoy."""
    from upcall import signing

    click.echo(signing.get_public_key())

import click


@click.command("trust")
@click.argument("key", required=False)
@click.option("--remove", is_flag=True, help="Stop trusting KEY.")
def command(key: str | None, remove: bool) -> None:
    """Accept native code and commands signed by KEY.

    KEY is what `upcall key` prints on the signer's machine. Without it, list the trusted keys.
    """
    from upcall import signing

    if key is None and remove:
        raise click.UsageError("--remove needs the KEY to remove")
    if key is None:
        for trusted in signing.list_trusted_keys():
            click.echo(trusted)
    elif remove:
        signing.remove_trusted_key(key)
    else:
        signing.add_trusted_key(key)
        click.echo(f"Trusted, in {signing.get_key_directory()}", err=True)

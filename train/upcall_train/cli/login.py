from pathlib import Path

import click


@click.command("login")
@click.argument("store", type=click.Path(path_type=Path))
@click.argument("name", required=False)
@click.option("--remove", is_flag=True, help="Remove the login NAME.")
def command(store: Path, name: str | None, remove: bool) -> None:
    """Add a login to the shore service, and print its password.

    NAME is recorded as the analyst of each verdict. An existing NAME gets a new password, which
    ends its sessions. Without NAME, list the logins. No restart is needed.
    """
    from upcall_bridge.shore.database.store import check_store
    from upcall_train.shore.credentials import Logins

    if remove and name is None:
        raise click.UsageError("--remove needs NAME")
    logins = Logins(check_store(store))
    if name is None:
        for existing_name in sorted(logins.read_hashes()):
            click.echo(existing_name)
    elif remove:
        logins.remove_login(name)
    else:
        click.echo(logins.reset_password(name))

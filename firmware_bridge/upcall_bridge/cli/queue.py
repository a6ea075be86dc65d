import getpass
from pathlib import Path

import click

_LISTING = """
    SELECT commands.id, display_name AS buoy, commands.number, description AS command, status,
        queued_by, attempt_count, error_message
    FROM commands JOIN buoys ON buoys.id = buoy_id ORDER BY commands.id
"""


@click.command("queue")
@click.argument("directory", metavar="STORE", type=click.Path(path_type=Path))
@click.argument("source", metavar="[COMMAND]", required=False)
@click.option("--cancel", metavar="ID", type=click.IntRange(1, 2**62), help="Cancel this command.")
def command(directory: Path, source: str | None, cancel: int | None) -> None:
    """Queue a signed command for `upcall serve` to deliver.

    COMMAND is the output of `upcall command`: hexadecimal, a file, or - for standard input.
    Without it, list the commands and their outcomes as CSV.
    """
    from upcall.util.table_output import describe_csv_kind, write_csv
    from upcall_bridge.shore.database import commands
    from upcall_bridge.shore.database.store import ShoreStore, check_store, convert_database_errors

    with convert_database_errors(directory), ShoreStore(check_store(directory)) as store:
        if cancel:
            commands.cancel_command(store, cancel)
        if source:
            data = commands.read_command(source)
            command_id = commands.queue_command(store, data, getpass.getuser())
            click.echo(f"Queued with id {command_id}", err=True)
        if not source and not cancel:
            with store.read() as connection:
                cursor = connection.execute(_LISTING)
                header = [column[0] for column in cursor.description]
                write_csv([header, *cursor], None, describe_csv_kind("a table of commands", header))

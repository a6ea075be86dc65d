from pathlib import Path

import click

from upcall.cli.options import add_output_options


@click.command("shore")
@click.argument("files", metavar="FILE|STORE...", nargs=-1, required=True)
@add_output_options
@click.option("--heartbeats", metavar="FILE", help="CSV of heartbeats. By default beside -o.")
@click.option("--tallies", metavar="FILE", help="CSV of calls over budget. By default beside -o.")
def command(
    files: tuple[str, ...],
    output: str | None,
    output_format: str | None,
    heartbeats: str | None,
    tallies: str | None,
) -> None:
    """Decode messages received from buoys.

    Each FILE is an .sbd or .bin file, an e-mail, a saved post, a directory of them, one hexadecimal
    payload per line, a CSV with a Payload column, an NMEA log, or - for standard input. STORE is
    that of `upcall serve`. With -o NAME.csv, NAME.effort.csv lists each class's effort and noise,
    and NAME.evidence/ has the spectrograms. The exit status is 1 if any was invalid.
    """
    from upcall.events.effort_file import EFFORT_OUTPUT, get_effort_path, write_effort
    from upcall.events.writers import choose_format, write_events
    from upcall.util.output_guard import check_replaceable
    from upcall_bridge.shore import reports
    from upcall_bridge.shore.effort import list_effort
    from upcall_bridge.shore.evidence_files import write_evidence_images
    from upcall_bridge.shore.message_store import decode_messages

    choose_format(output, output_format)
    path, effort_path = Path(output or "-"), None
    if output and output != "-" and not path.is_symlink() and (path.is_file() or not path.exists()):
        heartbeats = heartbeats or str(path.with_suffix(".heartbeats.csv"))
        tallies = tallies or str(path.with_suffix(".tallies.csv"))
        effort_path = get_effort_path(path)
    check_replaceable(effort_path, EFFORT_OUTPUT)
    check_replaceable(heartbeats, reports.HEARTBEATS_OUTPUT)
    check_replaceable(tallies, reports.TALLIES_OUTPUT)
    store = decode_messages(files)
    for line in (*store.errors, *reports.summarize_store(store)):
        click.echo(line, err=True)
    if store.errors and not store.messages:
        raise SystemExit(1)  # Do not replace an existing output with an empty one.
    write_events(store.list_events(), output, output_format)
    if effort_path:
        write_effort(list_effort(store), effort_path)
        write_evidence_images(store, path.with_suffix(".evidence"))
    if heartbeats:
        reports.write_heartbeats(store, heartbeats)
    if tallies:
        reports.write_tallies(store, tallies)
    raise SystemExit(1 if store.errors else 0)

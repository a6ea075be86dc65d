import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

_CommandWriter = Callable[..., None]
_SECONDS = click.IntRange(1, 604_800)


@click.group("command", subcommand_metavar="ACTION [ARGS]...")
@click.argument("buoy")
@click.pass_context
def command(context: click.Context, buoy: str) -> None:
    """Make a signed command for one buoy, as hexadecimal.

    BUOY is its address, such as north-1@3fa9c2, as `upcall shore` prints it. The buoy must trust
    your key (`upcall trust`). It executes each command once, in order of their numbers.

    \b
    upcall command north-1@3fa9c2 threshold 0.8
    upcall command north-1@3fa9c2 duty 600 1800 -o duty.sbd
    """
    context.obj = partial(_write_command, buoy)


def _write_command(
    buoy: str, action: str, output: Path | None, number: int | None, **values: Any
) -> None:
    from upcall.util.atomic_write import write_atomically
    from upcall.util.output_guard import OutputKind, check_replaceable
    from upcall_bridge.wire import commands
    from upcall_bridge.wire.records import Address

    address = Address.parse(buoy)
    shore_command = commands.Command(
        commands.Action[action], number or time.time_ns() // 10**6, **values
    )
    data = commands.encode_command(shore_command, address)
    if output:
        check_replaceable(output, OutputKind("an upcall command", rb"\xc1.{73,142}\Z"))
        with write_atomically(output) as temporary_path:
            temporary_path.write_bytes(data)
    else:
        click.echo(data.hex())
    click.echo(f"Command {shore_command.number} for {address}, {len(data)} bytes", err=True)


def _add_action(function: Callable[..., None]) -> click.Command:
    output = click.option(
        "-o", "--output", type=click.Path(path_type=Path), help="Write the bytes to an .sbd file."
    )
    number = click.option(
        "--number",
        type=click.IntRange(1, 2**44 - 1),
        help="Must be above the last one accepted. By default Unix time in milliseconds.",
    )
    return command.command()(output(number(click.pass_obj(function))))


def _parse_threshold(
    _context: click.Context, _parameter: click.Parameter, text: str
) -> float | None:
    if text.lower() == "default":
        return None
    if not 0 <= (score := click.FLOAT(text)) <= 1:
        raise click.BadParameter(f"{text} is not from 0 to 1")
    return float(score)


@_add_action
@click.argument("threshold", metavar="P", callback=_parse_threshold)
@click.option("--label", default="", help="Set it for this class alone.")
def threshold(write_command: _CommandWriter, **values: Any) -> None:
    """Set the lowest score that is logged: 0 to 1, or "default"."""
    write_command("THRESHOLD", **values)


@_add_action
@click.argument("listen_s", type=_SECONDS)
@click.argument("period_s", type=_SECONDS)
def duty(write_command: _CommandWriter, **values: Any) -> None:
    """Listen for LISTEN_S in every PERIOD_S: always, if they are equal."""
    if values["listen_s"] > values["period_s"]:
        raise click.UsageError("LISTEN_S is longer than PERIOD_S")
    write_command("DUTY", **values)


@_add_action
@click.argument("budget_units", metavar="UNITS", type=click.IntRange(2, 65_535))
def budget(write_command: _CommandWriter, **values: Any) -> None:
    """Set the maximum units billed in 24 hours."""
    write_command("BUDGET", **values)


def _parse_time(_context: click.Context, _parameter: click.Parameter, text: str) -> float:
    from upcall.util.utc import parse_utc

    try:
        time_s = parse_utc(text).timestamp()
    except (ValueError, OverflowError) as error:
        raise click.BadParameter(f"{text!r} is not a time such as 2026-06-01T12:00:05Z") from error
    if not 0 <= time_s < 2**32:
        raise click.BadParameter(f"the year must be from 1970 to 2105, got {text!r}")
    return time_s


@_add_action
@click.argument("start_s", metavar="START_UTC", callback=_parse_time)
@click.option("--label", default="", help="The detection's class. By default any.")
@click.option(
    "--channel", type=click.IntRange(0, 64), default=0, help="Its channel. By default any."
)
def evidence(write_command: _CommandWriter, **values: Any) -> None:
    """Ask for a spectrogram of the detection that starts within 1 s of START_UTC."""
    write_command("EVIDENCE", **values)


@_add_action
def rollback(write_command: _CommandWriter, **values: Any) -> None:
    """Go back to the set of models before the active one."""
    write_command("ROLLBACK", **values)


@_add_action
def status(write_command: _CommandWriter, **values: Any) -> None:
    """Ask for a heartbeat."""
    write_command("STATUS", **values)

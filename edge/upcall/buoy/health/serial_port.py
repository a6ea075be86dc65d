"""Check that a serial port is free for the bridge."""

import os
from pathlib import Path

from upcall.errors import UpcallError

_SETUP_STEP = (
    "in `sudo raspi-config`, under Interface Options and Serial Port, turn the login shell off "
    "and the hardware on"
)


def describe_serial_port(port: Path, cmdline_path: Path = Path("/proc/cmdline")) -> str:
    """Return a description of `port`, or raise UpcallError if the bridge could not use it."""
    if not port.exists():
        raise UpcallError(f"{port} does not exist: {_SETUP_STEP}")
    device = port.resolve()
    consoles = {
        argument.removeprefix("console=").partition(",")[0]
        for argument in cmdline_path.read_text().split()
        if argument.startswith("console=")
    }
    if consoles & {port.name, device.name}:
        raise UpcallError(f"{port} is the Linux console: {_SETUP_STEP}")
    if device.name == "ttyAMA10":
        raise UpcallError(
            f"{port} is the Raspberry Pi 5's debug connector: for GPIO 14 and 15, add "
            "dtoverlay=uart0-pi5 to config.txt and use /dev/ttyAMA0"
        )
    if not os.access(device, os.R_OK | os.W_OK):
        raise UpcallError(f"{port} cannot be opened by this user: add it to the group dialout")
    return f"{port} ({device.name}) exists and is not a console"

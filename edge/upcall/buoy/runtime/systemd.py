"""Notify systemd, as sd_notify(3) describes."""

import os
import socket
from contextlib import suppress


def notify_systemd(message: str) -> None:
    """Send a message such as READY=1 or WATCHDOG=1. Outside a service, do nothing."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        if address.startswith("@"):
            address = "\0" + address[1:]
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(message.encode(), socket.MSG_DONTWAIT, address)


def get_watchdog_interval_s() -> float:
    """Return the interval between watchdog notifications: a tenth of the timeout."""
    return int(os.environ.get("WATCHDOG_USEC", 0)) / 1e7

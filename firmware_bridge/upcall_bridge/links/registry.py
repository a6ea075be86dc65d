"""The links that the bridge can use, and their properties."""

from collections.abc import Callable
from typing import NamedTuple

from upcall_bridge.links.base import Link
from upcall_bridge.links.iridium import IridiumLink
from upcall_bridge.links.nmea import NmeaLink
from upcall_bridge.links.serial_port import SerialPort


class LinkType(NamedTuple):
    """`create` takes the port and a command callback. It is None for the controller and MQTT."""

    default_baud: int
    create: Callable[[SerialPort, Callable[[bytes], None]], Link] | None
    is_billed: bool
    may_be_unbilled: bool = True
    has_mailbox: bool = False  # Whether commands wait until a session fetches them, at a cost.


CONTROLLER_BAUD = 115_200
MQTT = "mqtt"
LINK_TYPES = {
    "iridium": LinkType(
        19_200, IridiumLink, is_billed=True, may_be_unbilled=False, has_mailbox=True
    ),
    "serial": LinkType(CONTROLLER_BAUD, None, is_billed=True),
    "nmea": LinkType(4800, lambda port, _: NmeaLink(port), is_billed=False),
    MQTT: LinkType(0, None, is_billed=False),
}

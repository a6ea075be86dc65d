"""One-way NMEA 0183 sentences to a data logger."""

from upcall_bridge.links.base import Link
from upcall_bridge.links.serial_port import SerialPort
from upcall_bridge.wire import nmea


class NmeaLink(Link):
    """A message counts as sent when its last byte has left the port."""

    def __init__(self, port: SerialPort) -> None:
        self._port = port
        self._payload = b""

    def prepare_message(self, payload: bytes) -> None:
        self._port.open()
        self._payload = payload

    def send_message(self) -> None:
        for sentence in nmea.encode_sentences(self._payload):
            self._port.write(sentence)
            self._port.drain_output()

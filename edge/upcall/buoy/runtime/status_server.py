"""Answer `upcall status` on an abstract Unix socket."""

import json
import logging
import select
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from upcall.buoy.state import State
from upcall.buoy.status import BuoyStatus, get_socket_address

_logger = logging.getLogger(__name__)


class StatusServer:
    def __init__(self, state: State) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._listening: list[socket.socket] = []
        try:
            self._socket.bind(get_socket_address(state))
            self._socket.listen()
            self._listening.append(self._socket)
        except OSError as error:
            _logger.warning("`upcall status` will not reach this run: %s", error)

    def serve_request(self, get_status: Callable[[], BuoyStatus], timeout_s: float) -> None:
        """Wait up to `timeout_s` for one client, and send it the status."""
        try:
            if select.select(self._listening, [], [], timeout_s)[0]:
                with self._socket.accept()[0] as client:
                    client.send(json.dumps(get_status().to_record()).encode())
        except (OSError, ValueError):  # The client disconnected, or `close` was called.
            time.sleep(0.01)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

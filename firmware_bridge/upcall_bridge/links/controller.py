"""The buoy's microcontroller: a source of time, position and commands, and a link of its own."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf

from upcall.errors import UpcallError
from upcall_bridge.errors import PortError, SessionError
from upcall_bridge.links.base import Link
from upcall_bridge.links.serial_port import SerialPort
from upcall_bridge.wire import frames, messages
from upcall_bridge.wire.frames import ControllerStatus, Frame, FrameType

logger = logging.getLogger(__name__)

_POLL_INTERVAL_S = 60
_MAX_STATUS_AGE_S = 600
_RESPONSE_TIMEOUT_S = 2
_MAX_ATTEMPTS = 3


class ShutdownRequested(BaseException):
    """The controller will cut the power. Like KeyboardInterrupt, this interrupts any wait."""


class Controller(Link):
    """`on_command` is given each command, and `on_time` each reading of Unix time."""

    def __init__(
        self,
        port: SerialPort,
        on_command: Callable[[bytes], None],
        on_time: Callable[[float], None],
    ) -> None:
        self._port = port
        self._on_command = on_command
        self._on_time = on_time
        self._status = ControllerStatus()
        self._status_s = self._polled_s = -inf
        self._outgoing = Frame(FrameType.MESSAGE)
        self._last_command: Frame | None = None
        self._last_error = ""

    def prepare_message(self, payload: bytes) -> None:
        self._port.open()
        self._outgoing = Frame(
            FrameType.MESSAGE, messages.decode_message(payload).sequence & 0xFFFF, payload
        )

    def send_message(self) -> None:
        if not self._send_request(self._outgoing, FrameType.ACK):
            self._port.close()
            # The controller forwards a message once, however often it is retransmitted.
            raise SessionError(f"{self._port.device} does not acknowledge", maybe_billed=False)

    def read_status(self) -> ControllerStatus | None:
        """Return a fresh reading or else a recent one, or None if the controller is silent."""
        with suppress(PortError):
            self._send_request(Frame(FrameType.POLL), FrameType.STATUS)
        return self._status if time.monotonic() - self._status_s < _MAX_STATUS_AGE_S else None

    def serve(self, wait_s: float = 0) -> None:
        """Poll the controller when due, and handle what it sends within `wait_s`."""
        try:
            if time.monotonic() - self._polled_s > _POLL_INTERVAL_S:
                self._port.write(frames.encode_frame(Frame(FrameType.POLL)))
                self._polled_s = time.monotonic()
            self._receive_frames(wait_s)
        except PortError as error:
            self._log_error_once(error)
            time.sleep(wait_s)

    def report_halted(self) -> None:
        with suppress(PortError):
            self._port.write(_MAX_ATTEMPTS * frames.encode_frame(Frame(FrameType.HALTED)))
            self._port.drain_output()

    def _send_request(self, frame: Frame, response: FrameType) -> bool:
        for _ in range(_MAX_ATTEMPTS):
            self._port.write(frames.encode_frame(frame))
            self._port.drain_output()
            deadline_s = self._port.compute_deadline(_RESPONSE_TIMEOUT_S)
            while (remaining_s := deadline_s - time.monotonic()) > 0:
                if any(
                    received_frame[:2] == (response, frame.token)
                    for received_frame in self._receive_frames(remaining_s)
                ):
                    return True
        return False

    def _receive_frames(self, wait_s: float) -> list[Frame]:
        received = []
        for chunk in self._port.read_frames(frames.DELIMITER, wait_s):
            try:
                received.append(frames.decode_frame(chunk))
                self._handle_frame(received[-1])
            except PortError:
                raise
            except UpcallError as error:
                self._log_error_once(error)
        return received

    def _handle_frame(self, frame: Frame) -> None:
        if frame.kind == FrameType.SHUTDOWN:
            raise ShutdownRequested
        if frame.kind == FrameType.COMMAND:
            if frame != self._last_command:
                self._on_command(frame.payload)
            self._last_command = frame
            self._port.write(frames.encode_frame(Frame(FrameType.ACK, frame.token)))
        elif frame.kind == FrameType.STATUS:
            self._status = frames.decode_status(frame.payload)
            self._status_s = time.monotonic()
            if self._status.time_s is not None:
                self._on_time(self._status.time_s)

    def _log_error_once(self, error: UpcallError) -> None:
        """Log each error once: a persistent fault must not fill the systemd journal."""
        if str(error) != self._last_error:
            self._last_error = str(error)
            logger.warning("Controller: %s", error)

"""An Iridium 9602 or 9603 modem, such as a RockBLOCK.

Its responses have no checksum, and the response to AT+SBDIX can be lost in a crash. Delivery is
therefore confirmed by the modem's count of successful sessions (MOMSN), read before and after.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from upcall.util.utc import HOUR_S
from upcall_bridge.errors import LinkError, PortError, SessionError
from upcall_bridge.links.base import Link
from upcall_bridge.links.serial_port import SerialPort
from upcall_bridge.wire import commands

COUNTER_WRAP = 65_536
_COMMAND_TIMEOUT_S = 2
_SESSION_TIMEOUT_S = 120
_MAX_ATTEMPTS = 3
_MAX_STATUS_READINGS = 6
_LAST_SUCCESS_CODE = 4

_OK = re.compile(rb"OK")
_READY = re.compile(rb"READY")
_DIGIT = re.compile(rb"\d")
_STATUS = re.compile(rb"\+SBDS: *([01]), *(\d{1,5}), *([01]), *-?\d{1,5}")
_NETWORK_TIME = re.compile(rb"-MSSTM: *(?:([0-9a-fA-F]{1,8})|no network service)")
_SESSION = re.compile(rb"\+SBDIX: *(\d\d?), *\d+, *([012]), *-?\d+, *\d+, *(\d\d?)")


class _Failure(NamedTuple):
    cause: str
    maybe_billed: bool = False
    wait_s: float = 0


_FAILURES = {
    10: _Failure("the call took too long", maybe_billed=True),
    11: _Failure("the gateway's queue is full"),
    12: _Failure("the message has too many segments", wait_s=HOUR_S),
    13: _Failure("the session did not complete", maybe_billed=True),
    14: _Failure("the segment size is invalid", wait_s=HOUR_S),
    15: _Failure("access is denied: is the line rental paid?", wait_s=HOUR_S),
    16: _Failure("the modem is locked", wait_s=HOUR_S),
    17: _Failure("the gateway does not respond", maybe_billed=True),
    18: _Failure("the radio link dropped", maybe_billed=True),
    19: _Failure("a protocol error ended the call", maybe_billed=True),
    32: _Failure("there is no network"),
    33: _Failure("the antenna is faulty"),
    34: _Failure("the radio is switched off"),
    35: _Failure("the modem is busy"),
    36: _Failure("it must wait 3 minutes after registering", wait_s=180),
    37: _Failure("the service is disabled for now", wait_s=300),
    38: _Failure("the network is limiting traffic", wait_s=300),
    64: _Failure("it tried to transmit out of band"),
    65: _Failure("the transmitter has a hardware fault"),
}


class _Status(NamedTuple):
    has_outbound: bool
    counter: int
    has_inbound: bool


class _UnexpectedResponseError(LinkError):
    """The modem ended its response without the expected line."""


class _RejectedCommandError(_UnexpectedResponseError):
    """The modem responded with ERROR."""


def compute_checksum(payload: bytes) -> bytes:
    return (sum(payload) & 0xFFFF).to_bytes(2)


class IridiumLink(Link):
    """`on_command` is given each message from the shore."""

    def __init__(self, port: SerialPort, on_command: Callable[[bytes], None]) -> None:
        self._port = port
        self._on_command = on_command
        self._session_counter: int | None = None
        self._has_inbound = False

    def prepare_message(self, payload: bytes) -> int | None:
        self._session_counter = self._run_with_retries(lambda: self._write_payload(payload))
        return self._session_counter

    def send_message(self) -> None:
        self._check_network_time()
        response = self._send_at_command(b"AT+SBDIX", _SESSION, _SESSION_TIMEOUT_S)
        code, inbound, queued = map(int, response.groups())
        if failure := _FAILURES.get(code):
            text = f"Iridium status {code}: {failure.cause}"
            raise SessionError(text, failure.wait_s, maybe_billed=failure.maybe_billed)
        self._has_inbound, self.should_check_mailbox = inbound == 1, queued > 0
        # One lost digit turns "32" into "3", which is success.
        if not (
            code <= _LAST_SUCCESS_CODE
            if self._session_counter is None
            else self.was_delivered(self._session_counter)
        ):
            raise SessionError(f"Iridium status {code}: nothing was sent", maybe_billed=True)

    def _check_network_time(self) -> None:
        """Firmware before TA13001 can lock up if a session starts without the network time."""
        try:
            has_time = self._run_with_retries(self._read_has_network_time)
        except PortError:
            raise
        except LinkError as error:
            raise SessionError(str(error), maybe_billed=False) from error
        if not has_time:
            raise SessionError(
                "the modem has not yet received the network time", maybe_billed=False
            )

    def _read_has_network_time(self) -> bool:
        try:
            return bool(self._send_at_command(b"AT-MSSTM", _NETWORK_TIME)[1])
        except _RejectedCommandError:
            return True  # A device without the command does not have that firmware.

    def was_delivered(self, session_counter: int) -> bool:
        def read_counter() -> int:
            if status := self._read_status():
                return status.counter
            raise LinkError(f"{self._port.device} does not report its session counter")

        return self._run_with_retries(read_counter) == (session_counter + 1) % COUNTER_WRAP

    def process_buffers(self) -> None:
        self._run_with_retries(self._process_buffers)

    def _run_with_retries[T](self, task: Callable[[], T]) -> T:
        """Retry at once after line noise: before AT+SBDIX, nothing is billed."""
        for _ in range(_MAX_ATTEMPTS - 1):
            self._initialize_modem()
            try:
                return task()
            except PortError:
                raise
            except LinkError:
                continue
        self._initialize_modem()
        return task()

    def _initialize_modem(self) -> None:
        """Configure a modem that may have been reset, or be responding to an earlier process."""
        # A three-wire connection has neither flow control (&K0) nor DTR (&D0).
        for command in (b"AT&K0", b"AT&D0", b"ATE0"):
            try:
                self._send_at_command(command)
            except LinkError:
                self._port.close()
                self._send_at_command(command)
        self._port.discard_input(quiet_s=0.05)

    def _write_payload(self, payload: bytes) -> int | None:
        # A session clears the receive buffer and sends the contents of the transmit buffer.
        self._process_buffers()
        if payload:
            self._port.discard_input()
            self._port.write(b"AT+SBDWB=%d\r" % len(payload))
            self._wait_for_line(_READY)
            self._port.write(payload + compute_checksum(payload))
            if (result := int(self._read_response(_DIGIT)[0])) != 0:
                raise LinkError(f"{self._port.device} rejected the message with code {result}")
        status = self._read_status()
        if status and status.has_outbound != bool(payload):
            raise LinkError(f"{self._port.device}: the transmit buffer does not match the write")
        return status.counter if status else None

    def _process_buffers(self) -> None:
        self._send_at_command(b"AT+SBDD0")
        status = self._read_status()
        if status.has_inbound if status else self._has_inbound:
            if inbound := self._read_inbound_message():
                self._on_command(inbound)
            self._has_inbound = False
            self._send_at_command(b"AT+SBDD1")

    def _read_inbound_message(self) -> bytes:
        self._port.discard_input()
        self._port.write(b"AT+SBDRB\r")
        deadline_s = self._port.compute_deadline(_COMMAND_TIMEOUT_S)
        size = int.from_bytes(self._port.read(2, deadline_s))
        if size <= commands.MAX_COMMAND_BYTES:
            data = self._port.read(size + 2, deadline_s)
            if compute_checksum(data[:size]) == data[size:]:
                self._wait_for_line(_OK)
                return data[:size]
        raise LinkError(f"{self._port.device}: an inbound message has a wrong length or checksum")

    def _read_status(self) -> _Status | None:
        """Return two readings that agree, or None from a modem that never gives one."""
        readings = []
        for _ in range(_MAX_STATUS_READINGS):
            with suppress(_UnexpectedResponseError):
                has_outbound, counter, has_inbound = map(
                    int, self._send_at_command(b"AT+SBDS", _STATUS).groups()
                )
                if (reading := _Status(bool(has_outbound), counter, bool(has_inbound))) in readings:
                    return reading
                readings.append(reading)
        if readings:
            raise LinkError(f"{self._port.device} gives inconsistent responses to AT+SBDS")
        return None

    def _send_at_command(
        self, command: bytes, line: re.Pattern[bytes] = _OK, timeout_s: float = _COMMAND_TIMEOUT_S
    ) -> re.Match[bytes]:
        self._port.discard_input()
        self._port.write(command + b"\r")
        return self._read_response(line, timeout_s)

    def _read_response(
        self, line: re.Pattern[bytes], timeout_s: float = _COMMAND_TIMEOUT_S
    ) -> re.Match[bytes]:
        match = self._wait_for_line(line, timeout_s)
        if line is not _OK:
            with suppress(LinkError):  # The result line has already been read.
                self._wait_for_line(_OK)
        return match

    def _wait_for_line(
        self, line: re.Pattern[bytes], timeout_s: float = _COMMAND_TIMEOUT_S
    ) -> re.Match[bytes]:
        deadline_s = self._port.compute_deadline(timeout_s)
        while True:
            # An echo ends in a bare CR, so it can share a line with the response.
            text = self._port.read_through(b"\n", deadline_s).strip().rpartition(b"\r")[2]
            if match := line.fullmatch(text):
                return match
            if text in (b"OK", b"ERROR"):
                error_type = _RejectedCommandError if text == b"ERROR" else _UnexpectedResponseError
                raise error_type(f"{self._port.device} gave an unexpected response")

"""A serial port with deadlines, which opens on demand and reopens after an error."""

import os
import select
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from errno import EWOULDBLOCK

import serial

from upcall_bridge.errors import LinkError, PortError
from upcall_bridge.timer import Timer

_IDLE_INTERVAL_S = 0.2
_MAX_INPUT_BYTES = 4096
_WRITE_TIMEOUT_S = 10


class SerialPort:
    """8N1 with no flow control. `on_idle` is called five times a second during a wait."""

    def __init__(
        self,
        device: str,
        baud: int,
        timer: Timer = Timer(),  # noqa: B008 - It is immutable.
        on_idle: Callable[[], None] = lambda: None,
    ) -> None:
        self.device = device
        self._timer = timer
        self._on_idle = on_idle
        self._input = bytearray()
        self._serial = serial.Serial(
            baudrate=baud, timeout=0, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
        )
        self._serial.port = device

    @contextmanager
    def _use_port(self) -> Iterator[serial.Serial]:
        try:
            if not self._serial.is_open:
                self._serial.open()
            yield self._serial
        except (OSError, termios.error, ValueError) as error:
            self.close()
            error_number = getattr(error, "errno", None)
            cause = os.strerror(error_number) if error_number else str(error)
            cause = "another program is using it" if error_number == EWOULDBLOCK else cause
            raise PortError(f"{self.device}: {cause}") from error

    def open(self) -> None:
        with self._use_port():
            pass

    def close(self) -> None:
        self._input.clear()
        with suppress(OSError):
            self._serial.close()

    def compute_deadline(self, timeout_s: float) -> float:
        return self._timer.compute_deadline(timeout_s)

    def write(self, data: bytes) -> None:
        with self._use_port() as port:
            port.write(data)

    def drain_output(self) -> None:
        """Wait until the output buffer is empty. Unlike tcdrain, this has a timeout."""
        deadline_s = time.monotonic() + _WRITE_TIMEOUT_S
        while True:
            with self._use_port() as port:
                if not port.out_waiting:
                    return
            if time.monotonic() > deadline_s:
                raise LinkError(f"{self.device}: write timed out after {_WRITE_TIMEOUT_S} s")
            time.sleep(0.01)

    def _poll_input(self, wait_s: float) -> bool:
        del self._input[:-_MAX_INPUT_BYTES]
        with self._use_port() as port:
            ready = select.select([port], [], [], max(wait_s, 0))[0]
            if ready:
                self._input += port.read(_MAX_INPUT_BYTES)
        return bool(ready)

    def discard_input(self, quiet_s: float = 0) -> None:
        """Discard input until none has arrived for `quiet_s`."""
        deadline_s = self.compute_deadline(2)
        while (
            self._poll_input(self._timer.scale_duration(quiet_s)) and time.monotonic() < deadline_s
        ):
            pass
        self._input.clear()

    def _read_chunk(self, get_chunk_size: Callable[[], int], deadline_s: float) -> bytes:
        while not (size := get_chunk_size()):
            if (remaining_s := deadline_s - time.monotonic()) <= 0:
                raise LinkError(f"{self.device} does not respond")
            self._on_idle()
            self._poll_input(min(remaining_s, _IDLE_INTERVAL_S))
        chunk = bytes(self._input[:size])
        del self._input[:size]
        return chunk

    def read(self, size: int, deadline_s: float) -> bytes:
        return self._read_chunk(lambda: size if len(self._input) >= size else 0, deadline_s)

    def read_through(self, delimiter: bytes, deadline_s: float) -> bytes:
        return self._read_chunk(lambda: self._input.find(delimiter) + 1, deadline_s)

    def read_frames(self, delimiter: bytes, wait_s: float) -> list[bytes]:
        """Wait once for input, and return the complete frames, without `delimiter`."""
        self._poll_input(wait_s)
        *complete, self._input = self._input.split(delimiter)
        return [bytes(chunk) for chunk in complete if chunk]

"""An Iridium 9603 modem on a pseudo-terminal, with a directory as its gateway."""

import logging
import os
import random
import re
import select
import time
import tty
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from upcall.util.atomic_write import write_atomically
from upcall_bridge.links.iridium import COUNTER_WRAP, compute_checksum
from upcall_bridge.service.budget import count_billing_units
from upcall_bridge.wire import commands, messages

logger = logging.getLogger(__name__)

_UPLOAD_TIMEOUT_S = 60
_HANG_S = 20
_SESSION_S = 1
_NO_NETWORK, _DROPPED = 32, 18


@dataclass
class FaultRates:
    """Probabilities that a session fails, and that a transfer is garbled or unanswered."""

    fail: float = 0
    garble: float = 0
    hang: float = 0


class SimulatedModem:
    """Messages arrive as DIR/received/*.sbd, and those in DIR/mailbox/ go to the buoy.

    Half of the failures find no network. The rest are dropped, half of them after delivery.
    """

    def __init__(
        self, directory: Path, fault_rates: FaultRates, seed: int | None = None, speed: float = 1
    ) -> None:
        self.port = directory / "port"
        self.received = directory / "received"
        self.mailbox = directory / "mailbox"
        self.fault_rates = fault_rates
        self.has_network_time = True
        self.billed_units = 0
        self.confirmed: list[bytes] = []
        self._random = random.Random(seed)
        self._speed = speed
        for path in (self.received, self.mailbox):
            path.mkdir(parents=True, exist_ok=True)
        numbers = [int(path.stem) for path in self.received.glob("*.sbd") if path.stem.isdecimal()]
        self._last_file_number = max(numbers, default=0)
        self._counter = self._last_file_number % COUNTER_WRAP
        self._inbound_counter = 0
        self._echo = True
        self._input = self._outgoing = self._incoming = b""
        # The slave stays open here too, so that the bridge can close and reopen it.
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        if self.port.is_symlink():
            self.port.unlink()
        self.port.symlink_to(os.ttyname(self._slave))

    def close(self) -> None:
        self.port.unlink(missing_ok=True)
        os.close(self._master)
        os.close(self._slave)

    def serve(self, wait_s: float) -> None:
        """Wait up to `wait_s` for input, and respond to the commands in it."""
        self._read_input(wait_s)
        while b"\r" in self._input:
            line, _, self._input = self._input.partition(b"\r")
            if self._echo:
                self._write_output(line + b"\r")
            if not (line := line.strip().upper()):
                continue
            response = self._execute_command(line)
            if self._draw_event(self.fault_rates.hang):
                logger.info("Hung")
                time.sleep(_HANG_S / self._speed)
                while self._read_input(0):
                    pass
                self._input = b""
            else:
                self._write_output(
                    b"\r\nERROR\r\n" if response is None else response + b"\r\nOK\r\n"
                )

    def _draw_event(self, probability: float) -> bool:
        return self._random.random() < probability

    def _garble_bytes(self, data: bytes) -> bytes:
        """Return `data`, perhaps with one byte changed or lost."""
        if not data or not self._draw_event(self.fault_rates.garble):
            return data
        index = self._random.randrange(len(data))
        return data[:index] + self._random.randbytes(self._random.randrange(2)) + data[index + 1 :]

    def _read_input(self, wait_s: float) -> bool:
        if ready := select.select([self._master], [], [], max(wait_s, 0))[0]:
            self._input += self._garble_bytes(os.read(self._master, 4096))
        return bool(ready)

    def _write_output(self, data: bytes) -> None:
        with suppress(BlockingIOError):  # No process is reading.
            os.write(self._master, self._garble_bytes(data))

    def _execute_command(self, line: bytes) -> bytes | None:
        """Return what comes before OK, or None for ERROR."""
        if line in (b"AT", b"AT&K0", b"AT&D0"):
            return b""
        if line == b"AT-MSSTM":
            return b"\r\n-MSSTM: %s\r\n" % (
                b"0a1b2c3d" if self.has_network_time else b"no network service"
            )
        if line in (b"ATE0", b"ATE1"):
            self._echo = line == b"ATE1"
            return b""
        if line in (b"AT+SBDD0", b"AT+SBDD1", b"AT+SBDD2"):
            self._outgoing = self._outgoing if line.endswith(b"1") else b""
            self._incoming = self._incoming if line.endswith(b"0") else b""
            return b"\r\n0\r\n"
        if line == b"AT+SBDS":
            inbound = (1, self._inbound_counter) if self._incoming else (0, -1)
            return b"\r\n+SBDS: %d, %d, %d, %d\r\n" % (
                bool(self._outgoing),
                self._counter,
                *inbound,
            )
        if line == b"AT+SBDRB":
            return (
                len(self._incoming).to_bytes(2) + self._incoming + compute_checksum(self._incoming)
            )
        if line == b"AT+SBDIX":
            return b"\r\n+SBDIX: %d, %d, %d, %d, %d, %d\r\n" % self._run_session()
        if match := re.fullmatch(rb"AT\+SBDWB=(\d{1,5})", line):
            return b"\r\n%d\r\n" % self._receive_payload(int(match[1]))
        return None

    def _receive_payload(self, size: int) -> int:
        if not 1 <= size <= messages.MAX_MESSAGE_BYTES:
            return 3
        self._write_output(b"\r\nREADY\r\n")
        deadline_s = time.monotonic() + _UPLOAD_TIMEOUT_S / self._speed
        while len(self._input) < size + 2:
            if not self._read_input(deadline_s - time.monotonic()):
                self._input = b""
                return 1
        payload, received_checksum = self._input[:size], self._input[size : size + 2]
        self._input = self._input[size + 2 :]
        if received_checksum != compute_checksum(payload):
            return 2
        self._outgoing = payload
        return 0

    def _run_session(self) -> tuple[int, ...]:
        time.sleep(_SESSION_S / self._speed)
        self._incoming, counter = b"", self._counter
        if self._draw_event(self.fault_rates.fail):
            code = self._random.choice([_NO_NETWORK, _DROPPED])
            logger.info("A session failed with status %d", code)
            if code == _DROPPED and self._draw_event(0.5):
                self._deliver_message()
            return code, counter, 2, 0, 0, 0
        self._deliver_message()
        self.confirmed.append(self._outgoing)
        self._counter = (counter + 1) % COUNTER_WRAP
        inbound = sorted(path for path in self.mailbox.glob("[!.]*") if path.is_file())
        if not inbound:
            return 0, counter, 0, 0, 0, 0
        data = inbound[0].read_bytes()
        inbound[0].unlink()
        if not 1 <= len(data) <= commands.MAX_COMMAND_BYTES:
            logger.info("Dropped %s: a message to the buoy has 1 to 270 bytes", inbound[0].name)
            return 0, counter, 0, 0, 0, len(inbound) - 1
        self._incoming, self._inbound_counter = data, (self._inbound_counter + 1) % COUNTER_WRAP
        self._record_charge(f"Passed on {inbound[0].name}", data)
        return 0, counter, 1, self._inbound_counter, len(data), len(inbound) - 1

    def _deliver_message(self) -> None:
        if not self._outgoing:
            self._record_charge("Mailbox check", b"")
            return
        self._last_file_number += 1
        path = self.received / f"{self._last_file_number:06}.sbd"
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(self._outgoing)
        self._record_charge(f"Received {path.name}", self._outgoing)

    def _record_charge(self, description: str, data: bytes) -> None:
        self.billed_units += count_billing_units(len(data))
        logger.info(
            "%s: %d bytes. Units billed so far: %d", description, len(data), self.billed_units
        )

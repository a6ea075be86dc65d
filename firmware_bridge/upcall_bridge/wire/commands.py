"""Commands from the shore: signed, addressed to one buoy, and numbered to prevent replay."""

from dataclasses import dataclass
from enum import IntEnum

from upcall_bridge.errors import MessageError
from upcall_bridge.wire.bitfields import BitField, BitLayout, check_wire_version
from upcall_bridge.wire.records import LABEL_BYTES, Address

VERSION = 1
MAX_COMMAND_BYTES = 270
_MARK = 0xC
SIGNATURE_BYTES = 64
_HEADER = BitLayout(
    BitField("mark", 4),
    BitField("version", 4),
    BitField("buoy", 24),
    BitField("number", 44),
    BitField("action", 4),
)


class Action(IntEnum):
    STATUS = 1
    ROLLBACK = 2
    THRESHOLD = 3
    DUTY = 4
    BUDGET = 5
    EVIDENCE = 6


_ARGUMENTS = {
    Action.STATUS: BitLayout(),
    Action.ROLLBACK: BitLayout(),
    Action.THRESHOLD: BitLayout(BitField("threshold", 16, 10_000, is_optional=True)),
    Action.DUTY: BitLayout(BitField("listen_s", 24), BitField("period_s", 24)),
    Action.BUDGET: BitLayout(BitField("budget_units", 16)),
    Action.EVIDENCE: BitLayout(BitField("start_s", 40, 100), BitField("channel", 8)),
}


@dataclass(frozen=True)
class Command:
    """A buoy accepts only a `number` above that of every command that it has accepted.

    A `threshold` of None is the model's own, and an empty `label` is every class. `start_s`,
    in Unix seconds, `channel` and `label` select a detection; a `channel` of 0 is every channel.
    """

    action: Action
    number: int
    threshold: float | None = None
    label: str = ""
    listen_s: int = 0
    period_s: int = 0
    budget_units: int = 0
    start_s: float = 0
    channel: int = 0


def _build_signed_bytes(address: Address, body: bytes) -> bytes:
    """The name is signed without being sent, which saves its bytes."""
    name = address.name.encode()
    return bytes([len(name)]) + name + body


def encode_command(command: Command, address: Address) -> bytes:
    """Return the command, signed with the user's key."""
    from upcall import signing  # The bridge loads libsodium only when a command arrives.

    label = command.label.encode()
    if len(label) > LABEL_BYTES:
        raise MessageError(f"label must be at most {LABEL_BYTES} bytes, got {len(label)}")
    values = {
        "mark": _MARK,
        "version": VERSION,
        "buoy": address.number,
        "number": command.number,
        "action": command.action,
        "threshold": command.threshold,
        "listen_s": command.listen_s,
        "period_s": command.period_s,
        "budget_units": command.budget_units,
        "start_s": command.start_s,
        "channel": command.channel,
    }
    body = _HEADER.pack(values) + _ARGUMENTS[command.action].pack(values) + label
    return body + signing.sign_message(signing.Purpose.COMMAND, _build_signed_bytes(address, body))


def parse_command(body: bytes) -> tuple[int, Command]:
    """Return the buoy's number and the command from the bytes before the signature, unverified."""
    if len(body) < _HEADER.size or body[0] >> 4 != _MARK:
        raise MessageError("it is not an upcall command")
    header, argument_bytes = _HEADER.unpack(body[: _HEADER.size]), body[_HEADER.size :]
    check_wire_version(header["version"], VERSION, "it")
    if header["action"] not in _ARGUMENTS:
        raise MessageError(f"action {header['action']} is unknown")
    action = Action(header["action"])
    size = _ARGUMENTS[action].size
    arguments = _ARGUMENTS[action].unpack(argument_bytes[:size])
    label = argument_bytes[size:].decode(errors="replace")
    return header["buoy"], Command(
        action,
        header["number"],
        threshold=arguments.get("threshold"),
        label=label,
        listen_s=arguments.get("listen_s", 0),
        period_s=arguments.get("period_s", 0),
        budget_units=arguments.get("budget_units", 0),
        start_s=arguments.get("start_s", 0),
        channel=arguments.get("channel", 0),
    )


def verify_command(data: bytes, address: Address, last_number: int) -> Command:
    """Return the command if it is new, for this buoy and signed by a trusted key, or else raise."""
    from upcall import signing

    body, signature = data[:-SIGNATURE_BYTES], data[-SIGNATURE_BYTES:]
    buoy, command = parse_command(body)
    if buoy != address.number:
        raise MessageError(f"it is for buoy @{buoy:06x}, and this is {address}")
    if not signing.has_trusted_signature(
        signing.Purpose.COMMAND, _build_signed_bytes(address, body), signature
    ):
        raise MessageError(f"no trusted key signed it for {address}")
    if command.number <= last_number:
        raise MessageError(f"it is a replay: number {command.number} is not above {last_number}")
    return command

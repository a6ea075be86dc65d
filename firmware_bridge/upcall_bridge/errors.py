"""The bridge's subclasses of UpcallError."""

from upcall.errors import UpcallError


class MessageError(UpcallError):
    """A message, frame, sentence or command that cannot be decoded or accepted."""


class LinkError(UpcallError):
    """An exchange that failed. The message stays in the outbox.

    `wait_s` is the minimum delay before the next attempt.
    """

    def __init__(self, text: str, wait_s: float = 0) -> None:
        super().__init__(text)
        self.wait_s = wait_s


class PortError(LinkError):
    """A serial port that cannot be opened, or that was disconnected."""


class SessionError(LinkError):
    """A send that the link itself reported as failed. It may have been billed all the same."""

    def __init__(self, text: str, wait_s: float = 0, *, maybe_billed: bool) -> None:
        super().__init__(text, wait_s)
        self.maybe_billed = maybe_billed


class RefusalError(SessionError):
    """A broker's certificate, or its refusal of a login or a topic, that an operator must fix."""

    def __init__(self, text: str) -> None:
        super().__init__(text, 30, maybe_billed=False)  # Each TLS handshake costs kilobytes.

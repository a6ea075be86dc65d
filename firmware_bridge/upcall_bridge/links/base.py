"""The interface of a link to the shore."""

import random
from abc import ABC, abstractmethod
from math import inf

_QUICK_RETRIES_S = (5, 5, 30, 30)
_LONG_WAIT_S = 300


def compute_backoff_s(failure_count: int) -> float:
    """Return the back-off that RockBLOCK's makers advise after `failure_count` failures."""
    if failure_count > len(_QUICK_RETRIES_S):
        return _LONG_WAIT_S
    return random.uniform(0, _QUICK_RETRIES_S[failure_count - 1])


class Link(ABC):
    """Each method returns within a timeout or raises LinkError."""

    should_check_mailbox = False
    """Whether to send an empty payload, in order to fetch a command."""

    max_failures_once: float = inf
    """The count of consecutive failures at which `--once` gives up, whatever the back-off."""

    @abstractmethod
    def prepare_message(self, payload: bytes) -> int | None:
        """Buffer `payload` without transmitting. Return the session counter, if there is one."""

    @abstractmethod
    def send_message(self) -> None:
        """Transmit the buffer. After any error but SessionError, the outcome is unknown."""

    def was_delivered(self, session_counter: int) -> bool:
        """Return whether the send after `session_counter` succeeded, if its response was lost."""
        return False

    def process_buffers(self) -> None:  # noqa: B027
        """Pass any received command to the callback, and clear the transmit buffer."""

    def receive_command(self) -> bool:
        """Pass one command that the link pushed to the callback. Return False if none."""
        return False

    def compute_backoff_s(self, failure_count: int) -> float:
        return compute_backoff_s(failure_count)

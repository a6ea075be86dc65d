"""A wait with a timeout, which another thread or a signal handler can end."""

import os
import select
import weakref


class InterruptibleWait:
    """Unlike `threading.Event`, it takes no lock, and it can wait for a descriptor too."""

    def __init__(self) -> None:
        self._event_descriptor = os.eventfd(0)
        weakref.finalize(self, os.close, self._event_descriptor).atexit = False
        self._poller = select.poll()
        self._poller.register(self._event_descriptor, select.POLLIN)

    def watch_hangup(self, descriptor: int) -> None:
        """End each wait once the pipe `descriptor` has no writer. A write does not end it."""
        self._poller.register(descriptor, select.POLLHUP)

    def interrupt(self) -> None:
        """End the current wait, or else the next one."""
        os.eventfd_write(self._event_descriptor, 1)

    def wait(self, timeout_s: float) -> bool:
        """Return False if the wait timed out."""
        events = dict(self._poller.poll(1000 * max(timeout_s, 0)))
        if self._event_descriptor in events:
            os.eventfd_read(self._event_descriptor)
        return bool(events)

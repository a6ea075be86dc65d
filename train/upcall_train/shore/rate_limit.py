"""Limit the requests of each client address, in bounded memory."""

import threading
import time
from collections import Counter

from werkzeug.exceptions import TooManyRequests

MAX_CLIENTS = 10_000
WINDOW_S = 60


class RateLimit:
    """Count requests in fixed windows. Clients beyond MAX_CLIENTS are not counted."""

    def __init__(self, max_count: int, description: str) -> None:
        self._max_count, self._description = max_count, description
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._window_end_s = 0.0

    def check_client(self, client: str) -> None:
        """Raise TooManyRequests if `client` has reached `max_count` in this window."""
        with self._lock:
            if (now_s := time.monotonic()) >= self._window_end_s:
                self._counts.clear()
                self._window_end_s = now_s + WINDOW_S
            if self._counts[client] >= self._max_count:
                text = f"The limit is {self._max_count} {self._description} in {WINDOW_S} s."
                raise TooManyRequests(text, retry_after=WINDOW_S)

    def count_request(self, client: str) -> None:
        with self._lock:
            if client in self._counts or len(self._counts) < MAX_CLIENTS:
                self._counts[client] += 1

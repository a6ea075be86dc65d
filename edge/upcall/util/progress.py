"""Report the progress and remaining time of a job that runs longer than _DISPLAY_DELAY_S."""

import logging
import sys
import time
from datetime import timedelta
from typing import Any

_DISPLAY_DELAY_S = 0.5
_MIN_LOG_INTERVAL_S = 10.0

_logger = logging.getLogger(__name__)


class Progress:
    """Draws a bar if stderr is a terminal, or else logs lines at increasing intervals."""

    def __init__(self, title: str, total: float, is_shown: bool) -> None:
        self._title, self._total, self._is_shown = title, total, is_shown
        self._completed = 0.0
        self._start_s = time.monotonic()
        self._next_log_s = _MIN_LOG_INTERVAL_S
        self._bar: Any = None

    def advance(self, amount: float) -> None:
        self._completed = min(self._completed + amount, self._total)
        elapsed_s = time.monotonic() - self._start_s
        if not self._is_shown or elapsed_s < _DISPLAY_DELAY_S or not self._completed:
            return
        if sys.stderr.isatty():
            self._update_bar()
        elif elapsed_s >= self._next_log_s:
            self._next_log_s = elapsed_s + max(_MIN_LOG_INTERVAL_S, elapsed_s / 5)
            fraction = self._completed / self._total
            remaining = timedelta(seconds=round(elapsed_s / fraction - elapsed_s))
            _logger.info("%s: %.0f %%, %s left", self._title, 100 * fraction, remaining)

    def _update_bar(self) -> None:
        if self._bar is None:
            from tqdm import tqdm

            bar_format = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left"
            self._bar = tqdm(
                desc=self._title,
                total=self._total,
                initial=self._completed,
                bar_format=bar_format,
                leave=False,
            )
        self._bar.update(self._completed - self._bar.n)

    def clear(self) -> None:
        """Erase the bar before a message is printed. The next `advance` redraws it."""
        if self._bar is not None:
            self._bar.clear()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

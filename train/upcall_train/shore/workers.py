"""Background threads that run when woken, and at an interval."""

import logging
import threading
from collections.abc import Callable

logger = logging.getLogger(__name__)


class Worker:
    """Call `step` at start, after each `wake`, and at least every `interval_s`."""

    def __init__(self, name: str, step: Callable[[], object], interval_s: float) -> None:
        self._step, self._interval_s = step, interval_s
        self._wake_event = threading.Event()
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake_event.set()

    def stop(self) -> None:
        self._is_stopping = True
        self.wake()
        self._thread.join()

    def _run(self) -> None:
        while not self._is_stopping:
            try:
                self._step()
            except Exception:
                logger.exception("The %s worker failed, and will retry", self._thread.name)
            self._wake_event.wait(self._interval_s)
            self._wake_event.clear()

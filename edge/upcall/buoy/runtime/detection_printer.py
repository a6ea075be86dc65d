"""Report a run's detections by reading them back, so that none is reported before it is synced."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from upcall.buoy.capture.base import AudioSource
from upcall.buoy.log.background_writer import BackgroundLogWriter
from upcall.buoy.log.database import LogError
from upcall.buoy.log.reader import Log
from upcall.events.event import Event

_JOIN_TIMEOUT_S = 2.0


class DetectionPrinter:
    """Has its own thread: a slow or closed reader delays neither the audio nor the log."""

    def __init__(
        self, log: Log, writer: BackgroundLogWriter, report: Callable[[Iterator[Event]], object]
    ):
        self._log, self._writer = log, writer
        self._is_closing = False
        self._thread = threading.Thread(
            target=self._run_thread, args=[report], name="detection-printer", daemon=True
        )
        self._thread.start()

    def _run_thread(self, report: Callable[[Iterator[Event]], object]) -> None:
        with suppress(OSError):
            report(self._iterate_events())

    def _iterate_events(self) -> Iterator[Event]:
        after_id, is_closing = 0, False
        while not is_closing:
            self._writer.committed.wait()
            self._writer.committed.clear()
            is_closing = self._is_closing
            if first_id := self._writer.status.first_detection_id:
                with suppress(LogError):  # The writer replaces it, and commits again.
                    for detection in self._log.detections(max(after_id, first_id - 1)):
                        after_id = detection.id
                        yield detection.event

    def close(self, source: AudioSource) -> None:
        """Wait for the last detections to be taken, but not for long once told to stop."""
        self._is_closing = True
        self._writer.committed.set()
        while self._thread.is_alive():
            self._thread.join(_JOIN_TIMEOUT_S)
            if source.is_stopping:
                return

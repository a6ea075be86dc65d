"""The thread that polls files and the clock for the audio loop, and reports on its liveness."""

import logging
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from upcall.buoy import clock
from upcall.buoy.capture.base import AudioSource
from upcall.buoy.health.detection_rate import is_flooded
from upcall.buoy.health.monitor import measure_system_health
from upcall.buoy.log.background_writer import BackgroundLogWriter
from upcall.buoy.log.reader import Log
from upcall.buoy.log.records import NO_FAULT, Fault, GapReason
from upcall.buoy.runtime.audio_loop import STALL_TIMEOUT_S, AudioLoop
from upcall.buoy.runtime.config_watcher import ConfigWatcher
from upcall.buoy.runtime.status_server import StatusServer
from upcall.buoy.runtime.systemd import get_watchdog_interval_s, notify_systemd
from upcall.buoy.state import State
from upcall.buoy.status import BuoyStatus
from upcall.errors import UpcallError
from upcall.util.file_watcher import FileWatcher

if TYPE_CHECKING:
    from upcall.buoy.recording.recorder import Recorder

# The interval grows with the age of the run. A status request also causes a poll.
_MIN_POLL_INTERVAL_S = 0.25
_MAX_POLL_INTERVAL_S = 4.0
_POLL_BACKOFF = 1.25
_METRICS_INTERVAL_S = 60
_FLOOD_CHECK_INTERVAL_S = 3600
_logger = logging.getLogger(__name__)


class Supervisor:
    """Runs from construction until `stop`. `offset` is the clock offset that the loop has."""

    def __init__(
        self,
        state: State,
        source: AudioSource,
        loop: AudioLoop,
        watcher: ConfigWatcher,
        writer: BackgroundLogWriter,
        offset: clock.ClockOffset,
        recorder: "Recorder | None",
    ) -> None:
        self._state, self._source, self._loop = state, source, loop
        self._watcher, self._writer, self._offset = watcher, writer, offset
        self._flood_fault, self._published_faults = NO_FAULT, watcher.faults
        self._flood_due_s = self._watchdog_due_s = self._metrics_due_s = 0.0
        self._time_watcher, self._system_offset_s = FileWatcher(state.time), offset.seconds
        self._was_rate_wrong = False
        self._recorder, self._recording_error = recorder, ""
        self._server = StatusServer(state)
        self._stop_requested = threading.Event()
        threading.Thread(target=self._run_thread, name="supervisor", daemon=True).start()

    def stop(self) -> None:
        self._stop_requested.set()
        self._server.close()

    def _run_thread(self) -> None:
        interval_s = _MIN_POLL_INTERVAL_S
        while not self._stop_requested.is_set():
            with suppress(OSError):  # STATE may be unreadable for a while.
                self._poll()
            self._server.serve_request(self._build_status, interval_s)
            interval_s = min(interval_s * _POLL_BACKOFF, _MAX_POLL_INTERVAL_S)

    def _poll(self) -> None:
        now_s = clock.get_uptime_s()
        if config := self._watcher.reload_changes():
            self._writer.set_quota(config.settings.quota_mb)
            self._loop.inbox.append(config)
            self._source.flush_batch()
        if not self._source.is_replay:
            self._check_clock(now_s)
            self._check_detection_rate(now_s)
        faults = self._watcher.faults | self._flood_fault
        if now_s >= self._metrics_due_s or faults != self._published_faults:
            self._metrics_due_s, self._published_faults = now_s + _METRICS_INTERVAL_S, faults
            self._loop.inbox.append(measure_system_health(self._state.directory, faults))
        self._check_recorder()
        is_hearing, reason = self._check_liveness()
        is_rate_wrong = bool(self._loop.snapshot.measured_rate_hz)
        if is_rate_wrong and not self._was_rate_wrong:
            _logger.warning("%s", reason)
        self._was_rate_wrong = is_rate_wrong
        # A restart would not correct the rate, and would log effort until it was measured again.
        is_alive = is_hearing or (is_rate_wrong and self._is_progressing())
        if is_alive and now_s >= self._watchdog_due_s:
            self._watchdog_due_s = now_s + get_watchdog_interval_s()
            notify_systemd("WATCHDOG=1")

    def _check_clock(self, now_s: float) -> None:
        """Reading the offset is slow, so it waits for a change or for the metrics' interval."""
        system_offset_s = time.time() - now_s
        has_stepped = abs(system_offset_s - self._system_offset_s) > clock.TOLERANCE_S
        if not (self._time_watcher.has_changed() or has_stepped or now_s >= self._metrics_due_s):
            return
        self._system_offset_s = system_offset_s
        new, old = clock.read_offset(self._state), self._offset
        has_moved = abs(new.seconds - old.seconds) > clock.TOLERANCE_S
        if new.trusted > old.trusted or (has_moved and new.trusted == old.trusted):
            self._offset = new
            self._loop.inbox.append(new)
            self._source.flush_batch()

    def _check_recorder(self) -> None:
        if self._recorder and (error := self._recorder.error) != self._recording_error:
            self._recording_error = error
            _logger.warning("Recording %s", f"has stopped: {error}" if error else "has resumed")

    def _check_detection_rate(self, now_s: float) -> None:
        if now_s >= self._flood_due_s:
            self._flood_due_s = now_s + _FLOOD_CHECK_INTERVAL_S
            with suppress(UpcallError):
                has_flood = is_flooded(Log(self._state), now_s + self._offset.seconds)
                self._flood_fault = Fault.DETECTION_FLOOD if has_flood else NO_FAULT

    def _is_progressing(self) -> bool:
        return time.monotonic() - self._loop.snapshot.progress_s <= STALL_TIMEOUT_S

    def _check_liveness(self) -> tuple[bool, str]:
        """Return whether the buoy is hearing, and why. A loop that hangs makes no progress."""
        snapshot, source = self._loop.snapshot, self._source
        if snapshot.measured_rate_hz and source.format:
            measured_hz = float(f"{snapshot.measured_rate_hz:.3g}")
            return False, (
                f"{GapReason.WRONG_RATE}: about {measured_hz:.0f} samples arrive per second, not "
                f"{source.format.rate_hz}: check rate_hz, channels and sample_format"
            )
        if snapshot.gap not in (None, GapReason.DUTY_CYCLE):
            return False, f"{snapshot.gap}: {source.error}" if source.error else str(snapshot.gap)
        if not self._is_progressing():
            return False, str(GapReason.STALLED)
        if snapshot.gap and snapshot.is_flat:
            return False, str(GapReason.FLAT_LINE)
        return True, "resting in its duty cycle" if snapshot.gap else "listening"

    def _build_status(self) -> BuoyStatus:
        snapshot, writer_status = self._loop.snapshot, self._writer.status
        faults = self._watcher.faults | self._flood_fault | writer_status.faults
        for row in snapshot.health:
            faults |= row.faults
        if snapshot.measured_rate_hz:
            faults |= Fault.WRONG_RATE
        is_hearing, reason = self._check_liveness()
        if writer_status.error:
            reason += f", but the log cannot be written: {writer_status.error}"
        if self._recording_error:
            reason += f", but not recording: {self._recording_error}"
        audio_format, model = self._source.format, snapshot.config.model
        thresholds = snapshot.config.thresholds
        return BuoyStatus(
            running=True,
            hearing=is_hearing,
            reason=reason,
            faults=faults,
            source=self._source.name or "-",
            rate_hz=audio_format.rate_hz if audio_format else None,
            model=model.id,
            model_name=model.name,
            backend=model.backend,
            thresholds={
                class_model.label: thresholds[class_model.label]
                for class_model in model.classes
                if not audio_format or class_model.profile.min_rate_hz <= audio_format.rate_hz
            },
            level_db=snapshot.health[0].level_db if snapshot.health else None,
            peak_db=snapshot.health[0].peak_db if snapshot.health else None,
            time_trusted=self._offset.trusted,
        )

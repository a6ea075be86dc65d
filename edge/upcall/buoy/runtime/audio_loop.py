"""The audio loop: samples in, records out. It never waits for the disk."""

import time
from collections import deque
from collections.abc import Callable
from math import ceil, inf
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from upcall.audio.samples import convert_samples
from upcall.buoy.capture.base import AudioFormat, AudioSource
from upcall.buoy.clock import ClockOffset
from upcall.buoy.health.audio_levels import read_levels
from upcall.buoy.health.monitor import HealthMonitor, SystemHealth
from upcall.buoy.log.records import GapReason, Health, Record
from upcall.buoy.runtime.config import RuntimeConfig
from upcall.buoy.runtime.duty_cycle import get_duty_phase
from upcall.buoy.runtime.effort_tracker import MAX_DELAY_S, EffortTracker
from upcall.buoy.runtime.multichannel_detector import MultichannelDetector

if TYPE_CHECKING:
    from upcall.buoy.recording.recorder import Recorder

STALL_TIMEOUT_S = 5.0
_MAX_BACKLOG_S = 60.0  # How long a pipe may pause and still be expected to deliver its samples.
_CATCH_UP_TIMEOUT_S = 1.0
_BATCH_S = 1.0  # Small blocks are combined, to pay Python's overhead once for several.
_ROUNDING_S = 1e-7  # A time computed from samples may fall this far short.


class LoopSnapshot(NamedTuple):
    """What other threads may know of the loop. It last progressed at the monotonic `progress_s`."""

    progress_s: float
    gap: GapReason | None
    is_flat: bool
    measured_rate_hz: float | None
    config: RuntimeConfig
    health: tuple[Health, ...]


class AudioLoop:
    """Runs one source. Other threads append to `inbox` and read `snapshot`, and nothing else.

    `clock` returns the uptime. A replay has none: its time passes with its samples.
    `confirm_capture` is given the sample rate once audio arrives, and returns the config to use.
    """

    def __init__(
        self,
        source: AudioSource,
        config: RuntimeConfig,
        offset: ClockOffset,
        clock: Callable[[], float] | None,
        submit: Callable[[list[Record]], None],
        system: SystemHealth,
        confirm_capture: Callable[[int], RuntimeConfig],
        recorder: "Recorder | None" = None,
    ) -> None:
        self.inbox: deque[RuntimeConfig | ClockOffset | SystemHealth] = deque()
        self._source, self._clock, self._submit = source, clock, submit
        self._confirm_capture, self._recorder = confirm_capture, recorder
        self._start_s = self._received_s = self._unpaused_s = now_s = clock() if clock else 0.0
        self._records: list[Record] = []
        self._tracker = EffortTracker(now_s, offset, self._records.append)
        self._detector = MultichannelDetector(config, self._tracker, self._records.append)
        self._monitor = HealthMonitor(now_s, system)
        self._pending: list[bytes] = []
        self._batch_bytes = self._pending_bytes = 0
        self._progress_s = time.monotonic()
        self._is_flowing = self._is_paused = self._is_source_closed = False
        # While a pipe is silent: the smallest lag seen since, and when it was seen.
        self._backlog: tuple[float, float] | None = None
        self._apply_duty_cycle(now_s)
        if clock:
            self._tracker.set_offset(offset)  # This corrects earlier runs since the boot too.
        self._publish_snapshot()

    def run(self) -> None:
        """Process audio until the source ends or is stopped."""
        source, is_batched = self._source, False
        try:
            for item in source:
                if type(item) is bytes:
                    self._pending.append(item)
                    self._pending_bytes += len(item)
                    if self._pending_bytes >= self._batch_bytes or is_batched or source.is_delayed:
                        self._process_pending()
                    is_batched = source.is_delayed
                else:
                    self._process_pending()
                    self._handle_idle(item if isinstance(item, GapReason) else None)
            self._process_pending(is_final=True)
        finally:
            if self._backlog:
                self._interrupt(GapReason.STALLED)
            self._detector.stop()
            self._read_inbox()
            self._report_health(self._get_now_s())
            self._flush_records()

    def _publish_snapshot(self) -> None:
        detector, tracker = self._detector, self._tracker
        self.snapshot = LoopSnapshot(
            self._progress_s,
            GapReason.STALLED if self._backlog else tracker.gap,
            detector.invalid_audio_gap is GapReason.FLAT_LINE,
            tracker.measured_rate_hz,
            detector.config,
            self._monitor.last_rows,
        )

    def _get_now_s(self) -> float:
        audio_s = self._tracker.get_uptime_s(self._detector.sample)
        return audio_s if self._is_flowing or not self._clock else max(audio_s, self._clock())

    def _process_pending(self, *, is_final: bool = False) -> None:
        audio_format, tracker, detector = self._source.format, self._tracker, self._detector
        if not audio_format or not (frame_count := self._pending_bytes // audio_format.frame_bytes):
            return
        if self._clock:
            previous_s, self._received_s = self._received_s, self._clock()
            if self._received_s - previous_s > STALL_TIMEOUT_S:  # This process was not running.
                self._await_backlog()
            if self._backlog and self._is_catching_up(audio_format, frame_count, *self._backlog):
                if not is_final:
                    return
                self._interrupt(GapReason.STALLED)
        if not self._is_flowing:
            self._resume(audio_format, frame_count)
        # One block of whole frames, the usual case, is not copied.
        data = b"".join(filter(None, self._pending))
        byte_count = frame_count * audio_format.frame_bytes
        samples = np.frombuffer(data[:byte_count], audio_format.dtype)
        self._pending, self._pending_bytes = [data[byte_count:]], len(data) - byte_count
        self._progress_s = time.monotonic()
        if audio_format.dtype == "int32":
            samples = convert_samples(samples)
        if self.inbox:
            self._read_inbox()
        end = detector.sample + frame_count
        if self._recorder:
            frames, start = samples.reshape(frame_count, -1), tracker.get_timestamp(detector.sample)
            end_s = tracker.get_uptime_s(end)
            self._recorder.submit_audio(frames, audio_format.rate_hz, start, end_s)
        if detector.is_active and tracker.get_uptime_s(end) < self._due_s:
            detector.feed(samples)
        else:
            self._feed_on_schedule(samples, end)
        if self._clock:
            was_rate_wrong = bool(tracker.measured_rate_hz)
            tracker.correct_clock_drift(end, self._received_s, is_delayed=self._source.is_delayed)
            if was_rate_wrong != bool(tracker.measured_rate_hz) and detector.is_active:
                tracker.set_gap_reason(detector.invalid_audio_gap, end)
        self._flush_records()

    def _await_backlog(self) -> None:
        """Keep the detector's state while a source that may still deliver its samples is silent."""
        if self._source.can_buffer and self._is_flowing and not self._backlog:
            self._backlog, self._batch_bytes = (inf, inf), 0

    def _is_catching_up(
        self, audio_format: AudioFormat, frame_count: int, min_lag_s: float, since_s: float
    ) -> bool:
        """Return whether a backlog is still arriving. If not, decide whether samples were lost."""
        end = self._detector.sample + frame_count
        lag_s = self._received_s - self._tracker.get_uptime_s(end)
        if lag_s <= MAX_DELAY_S:
            self._backlog, self._batch_bytes = None, _count_batch_bytes(audio_format)
            self._tracker.start_window(end, self._received_s)
            return False
        if lag_s < min_lag_s - MAX_DELAY_S:
            self._backlog = lag_s, self._received_s
        elif self._received_s - since_s > _CATCH_UP_TIMEOUT_S:
            self._interrupt(GapReason.STALLED)
            return False
        return True

    def _resume(self, audio_format: AudioFormat, frame_count: int) -> None:
        """Give a time to the first samples after an interruption."""
        if not self._detector.channels:
            self._tracker.rate_hz = audio_format.rate_hz
            self._read_inbox()
            self._detector.create_channels(
                audio_format, self._confirm_capture(audio_format.rate_hz)
            )
        self._is_flowing, self._batch_bytes = True, _count_batch_bytes(audio_format)
        start_s = self._received_s - frame_count / audio_format.rate_hz
        self._tracker.anchor_sample(self._detector.sample, start_s)
        self._apply_duty_cycle(self._get_now_s())  # The audio may have started within a pause.

    def _interrupt(self, gap: GapReason) -> None:
        self._detector.stop()
        self._tracker.set_gap_reason(gap, self._detector.sample)
        self._is_flowing, self._batch_bytes, self._backlog = False, 0, None
        self._set_paused(False)

    def _feed_on_schedule(self, samples: NDArray[Any], end: int) -> None:
        """Split the samples wherever a health report is due or the duty cycle changes phase."""
        tracker, detector = self._tracker, self._detector
        while detector.sample < end:
            now_s = tracker.get_uptime_s(detector.sample)
            self._run_due_tasks(now_s)
            frame_count = ceil((self._due_s - now_s - _ROUNDING_S) * tracker.timing_rate_hz)
            frame_count = min(max(frame_count, 1), end - detector.sample)
            sample_count = frame_count * len(detector.channels)
            if self._is_paused:
                detector.skip_frames(frame_count)
            else:
                if not detector.is_active:
                    detector.start()
                detector.feed(samples[:sample_count])
            samples = samples[sample_count:]

    def _handle_idle(self, gap: GapReason | None) -> None:
        """Handle a poll that brought no samples. The source may give the reason as `gap`."""
        expects_audio = self._tracker.gap in (GapReason.STARTING, GapReason.DUTY_CYCLE)
        if self._is_source_closed:
            self._progress_s = time.monotonic()
            self._is_flowing, self._batch_bytes = False, 0
        elif self._clock and not gap and (self._is_flowing or expects_audio):
            expected_s = max(self._tracker.get_uptime_s(self._detector.sample), self._unpaused_s)
            if (silence_s := self._clock() - expected_s) > STALL_TIMEOUT_S:
                self._await_backlog()
                if not self._backlog or (silence_s > _MAX_BACKLOG_S and not self._pending_bytes):
                    gap = GapReason.STALLED
        if gap:
            self._interrupt(gap)
        self._read_inbox()
        self._run_due_tasks(self._get_now_s())
        self._flush_records()

    def _run_due_tasks(self, now_s: float) -> None:
        if now_s + _ROUNDING_S >= self._monitor.due_s:
            self._report_health(now_s)
        if now_s + _ROUNDING_S >= self._due_s:
            self._apply_duty_cycle(now_s)

    def _apply_duty_cycle(self, now_s: float) -> None:
        detector = self._detector
        phase = get_duty_phase(
            detector.config.settings, now_s + _ROUNDING_S, self._start_s, self._tracker.offset_s
        )
        self._due_s: float = min(phase.end_s, self._monitor.due_s)
        # A missing device is not a planned pause.
        if phase.is_paused and self._is_flowing and not self._is_paused:
            detector.stop()
            self._tracker.set_gap_reason(GapReason.DUTY_CYCLE, detector.sample)
            self._set_paused(True)
        elif self._is_paused and not phase.is_paused:
            self._tracker.emit_effort(detector.sample, now_s)
            self._unpaused_s = now_s
            self._set_paused(False)

    def _set_paused(self, is_paused: bool) -> None:
        self._is_paused = is_paused
        self._is_source_closed = self._source.set_paused(is_paused) and is_paused

    def _read_inbox(self) -> None:
        while self.inbox:
            match change := self.inbox.popleft():
                case ClockOffset():
                    self._tracker.set_offset(change)
                    self._apply_duty_cycle(self._get_now_s())
                    if self._recorder:
                        self._recorder.submit_clock_step(change)
                case SystemHealth():
                    self._monitor.update_system_health(change)
                case RuntimeConfig():
                    self._detector.apply_config(change)
                    self._apply_duty_cycle(self._get_now_s())

    def _report_health(self, now_s: float) -> None:
        """Bring effort up to date, and add a health row for each channel."""
        tracker, detector, monitor = self._tracker, self._detector, self._monitor
        if detector.is_active:
            detector.emit_settled_effort()
        else:
            tracker.emit_effort(detector.sample, now_s)
        if (duration_s := now_s - monitor.start_s) > _ROUNDING_S:
            at = tracker.get_timestamp(monitor.start_sample, monitor.start_s)
            levels = [read_levels(channel.meter, tracker.rate_hz) for channel in detector.channels]
            if tracker.measured_rate_hz:
                tracker.gaps_s.setdefault(GapReason.WRONG_RATE, 0.0)  # Before effort shows it.
            self._records += monitor.build_rows(at, duration_s, levels, tracker.gaps_s)
            tracker.gaps_s.clear()
        monitor.start_span(now_s, detector.sample)

    def _flush_records(self) -> None:
        if self._records:
            if self._detector.is_active:
                self._detector.emit_settled_effort()
            self._submit(self._records.copy())
            self._records.clear()
        self._publish_snapshot()


def _count_batch_bytes(audio_format: AudioFormat) -> int:
    return round(_BATCH_S * audio_format.rate_hz) * audio_format.frame_bytes

"""Give each sample its time, and account for every second as effort or as a gap."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from math import inf

from upcall.buoy.clock import ClockOffset
from upcall.buoy.log.records import ClockStep, Effort, GapReason, Record, Timestamp

MAX_DELAY_S = 0.5  # Audio that stays further behind the clock has lost samples.
_WINDOW_S = 10.0
_MAX_SLEW = 0.001  # Sound cards' crystals are off by about a tenth of this.
_RATE_TOLERANCE = 0.02
_MAX_LIVE_SPEED = 30  # Anything faster is a recording that is written to the pipe.


class EffortTracker:
    """Times come from the sample count, anchored to the uptime at the last interruption.

    The spans that it emits cover the run with no hole and no overlap. `measured_rate_hz` is set
    while live audio arrives at another rate than `rate_hz`. `pop_noise_db` is called with the
    first sample and the end of each span, in order, and returns each class's noise in it.
    """

    def __init__(self, start_s: float, offset: ClockOffset, emit: Callable[[Record], None]) -> None:
        self.rate_hz = 1
        self.measured_rate_hz: float | None = None
        self.gap: GapReason | None = GapReason.STARTING
        self.model_id = ""
        self.thresholds: Mapping[str, float] = {}
        self.level_unit = ""
        self.pop_noise_db: Callable[[int, int], Mapping[str, float]] = lambda _start, _stop: {}
        self.gaps_s: defaultdict[GapReason, float] = defaultdict(float)  # Since last cleared.
        self._offset, self._emit = offset, emit
        self._origin_s = start_s  # The uptime of sample 0, had there been no interruption.
        self._sample, self._uptime_s = 0, start_s  # How far effort has been emitted.
        self._previous_speed, self._min_delay_s = 1.0, inf
        self.start_window(0, start_s)

    @property
    def timing_rate_hz(self) -> float:
        return self.measured_rate_hz or self.rate_hz

    @property
    def offset_s(self) -> float:
        return self._offset.seconds

    def get_uptime_s(self, sample: float) -> float:
        return self._origin_s + sample / self.timing_rate_hz

    def get_timestamp(self, sample: int, uptime_s: float | None = None) -> Timestamp:
        uptime_s = self.get_uptime_s(sample) if uptime_s is None else uptime_s
        return Timestamp(uptime_s + self._offset.seconds, uptime_s, sample, self._offset.trusted)

    def emit_effort(self, sample: int, uptime_s: float | None = None) -> None:
        """Emit the current state up to `sample` or, while no samples come, up to `uptime_s`."""
        uptime_s = self.get_uptime_s(sample) if uptime_s is None else uptime_s
        if uptime_s <= self._uptime_s or sample < self._sample:
            return
        at, duration_s = self.get_timestamp(self._sample, self._uptime_s), uptime_s - self._uptime_s
        sample_count, noise_db = sample - self._sample, self.pop_noise_db(self._sample, sample)
        if self.gap:
            self._emit(Effort(at, duration_s, self.gap, sample_count))
            self.gaps_s[self.gap] += duration_s
        else:
            analysis = self.model_id, self.thresholds, noise_db, self.level_unit
            self._emit(Effort(at, duration_s, None, sample_count, *analysis))
        self._sample, self._uptime_s = sample, uptime_s

    def set_gap_reason(self, gap: GapReason | None, sample: int) -> None:
        """From `sample` on, the audio is analysed, or else is not because of `gap`."""
        if gap is not self.gap:
            self.emit_effort(sample)
            self.gap = gap

    def anchor_sample(self, sample: int, uptime_s: float) -> None:
        """Set the time of the first sample after an interruption."""
        self.emit_effort(sample, uptime_s)
        self._origin_s = self._uptime_s - sample / self.timing_rate_hz
        self.start_window(sample, self._uptime_s)

    def correct_clock_drift(self, sample: int, now_s: float, *, is_delayed: bool) -> None:
        """Record that `sample` had arrived by `now_s`, and keep sample times near the uptime.

        The minimum delay in a window is the sample clock's error, and the rest is queueing. A
        window does not end on a sample that `is_delayed`, which would bias the speed.
        """
        self._min_delay_s = min(now_s - self.get_uptime_s(sample), self._min_delay_s)
        if (elapsed_s := now_s - self._window_start_s) < _WINDOW_S or is_delayed:
            return
        speed = (sample - self._window_start_sample) / self.rate_hz / elapsed_s
        # Lost samples or a backlog change the speed of one window, but not of two alike.
        is_steady = abs(speed - self._previous_speed) < _RATE_TOLERANCE * speed
        is_wrong = abs(speed - 1) > _RATE_TOLERANCE and speed < _MAX_LIVE_SPEED
        if self.measured_rate_hz or (is_wrong and is_steady):
            self.measured_rate_hz = speed * self.rate_hz if is_wrong else None
            self._origin_s = now_s - sample / self.timing_rate_hz
        elif self._min_delay_s > MAX_DELAY_S and speed < 1.01:  # Late, and not catching up.
            gap = self.gap
            self.set_gap_reason(GapReason.DROPPED, sample)
            self._origin_s += self._min_delay_s
            self.set_gap_reason(gap, sample)
        elif speed < 1.1:
            limit_s = _MAX_SLEW * elapsed_s
            self._origin_s += min(max(self._min_delay_s, -limit_s), limit_s)
        self._previous_speed = speed
        self.start_window(sample, now_s)

    def start_window(self, sample: int, now_s: float) -> None:
        """Begin a new measurement of the delay and the speed."""
        self._window_start_sample, self._window_start_s = sample, now_s
        self._min_delay_s = inf

    def set_offset(self, offset: ClockOffset) -> None:
        step_s = offset.seconds - self._offset.seconds
        self._offset = offset
        self._emit(ClockStep(self.get_timestamp(self._sample, self._uptime_s), step_s))

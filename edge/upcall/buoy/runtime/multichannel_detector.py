"""Run a detector on every channel, and tell the effort tracker which samples were analysed."""

from collections import defaultdict
from collections.abc import Callable
from math import ceil
from typing import Any

from numpy.typing import NDArray

from upcall.buoy.capture.base import AudioFormat
from upcall.buoy.log.records import Detection, GapReason, Record
from upcall.buoy.runtime.channel import Channel
from upcall.buoy.runtime.config import RuntimeConfig
from upcall.buoy.runtime.effort_tracker import EffortTracker
from upcall.detection.noise import PowerSum
from upcall.events.event import Event
from upcall.events.levels import calibrate_event, get_level_unit


class MultichannelDetector:
    """Emits detections with their clips. `sample` counts frames, analysed or not."""

    def __init__(
        self, config: RuntimeConfig, tracker: EffortTracker, emit: Callable[[Record], None]
    ) -> None:
        self.config = config
        self.channels: list[Channel] = []
        self.sample = 0
        self.is_active = False
        self._tracker, self._emit = tracker, emit
        self._flat_channels: set[int] = set()
        self._skipped_count = 0  # The level meters do not count skipped frames.
        self._latency_s = 0.0
        tracker.pop_noise_db = self._pop_noise_db

    def create_channels(self, audio_format: AudioFormat, config: RuntimeConfig) -> None:
        numbers = range(1, audio_format.channels + 1)
        self.channels = [Channel(number, audio_format.rate_hz, config) for number in numbers]
        self._record_config(config)

    def apply_config(self, config: RuntimeConfig) -> None:
        if self.is_active:
            self.emit_settled_effort()
        previous = self.config
        self._record_config(config)
        if config.model is previous.model and config.thresholds == previous.thresholds:
            return
        new_events = [channel.apply_config(config) for channel in self.channels]
        self._record_config(config)
        if self.is_active:
            for channel, events in zip(self.channels, new_events, strict=True):
                self._emit_detections(channel, events)

    def _record_config(self, config: RuntimeConfig) -> None:
        self.config = config
        self._tracker.level_unit = get_level_unit(config.settings.calibration_db)
        for channel in self.channels[:1]:
            self._latency_s = max(channel.detector.latencies_s.values())
            self._tracker.model_id = config.model.id
            self._tracker.thresholds = channel.detector.thresholds  # Only the analysed classes.

    def start(self) -> None:
        self.is_active = True
        for channel in self.channels:
            channel.reset(self.sample)
        self._tracker.set_gap_reason(self.invalid_audio_gap, self.sample)

    def feed(self, samples: NDArray[Any]) -> None:
        """Process whole frames of interleaved samples."""
        count, transitions = len(self.channels), []
        for channel in self.channels:
            channel_samples = samples if count == 1 else samples[channel.number - 1 :: count]
            if changes := channel.meter.feed(channel_samples):
                transitions += [(index + self._skipped_count, channel.number) for index in changes]
            if events := channel.feed(channel_samples):
                self._emit_detections(channel, events)
        self.sample += len(samples) // count
        if transitions:
            for sample, number in sorted(transitions):
                self._flat_channels ^= {number}
                self._tracker.set_gap_reason(self.invalid_audio_gap, sample)

    def skip_frames(self, frame_count: int) -> None:
        self.sample += frame_count
        self._skipped_count += frame_count

    def stop(self) -> None:
        if self.is_active:
            self.is_active = False
            for channel in self.channels:
                self._emit_detections(channel, channel.finish())
            self._tracker.emit_effort(self.sample)

    def emit_settled_effort(self) -> None:
        """Count as effort only the audio whose calls have all been emitted."""
        self._tracker.emit_effort(self.sample - ceil(self._latency_s * self._tracker.rate_hz))

    @property
    def invalid_audio_gap(self) -> GapReason | None:
        """Why the audio that arrives does not count as effort, if it does not."""
        if 0 < len(self._flat_channels) == len(self.channels):
            return GapReason.FLAT_LINE
        return GapReason.WRONG_RATE if self._tracker.measured_rate_hz else None

    def _pop_noise_db(self, start: int, stop: int) -> dict[str, float]:
        """Return each class's noise over the channels that are not flat, up to sample `stop`."""
        start_s, end_s = start / self._tracker.rate_hz, stop / self._tracker.rate_hz
        powers: defaultdict[str, PowerSum] = defaultdict(PowerSum)
        # When the last channel goes flat, the span that ends is the one before that.
        is_all_flat = len(self._flat_channels) == len(self.channels)
        for channel in self.channels:
            for label, meter in channel.detector.noise_meters.items():
                if is_all_flat or channel.number not in self._flat_channels:
                    powers[label] = powers[label].add(meter.sum_power(start_s, end_s))
                meter.discard_before(end_s)
        offset_db = self.config.settings.calibration_db or 0.0
        levels_dbfs = {label: power.level_dbfs for label, power in powers.items()}
        return {label: dbfs + offset_db for label, dbfs in levels_dbfs.items() if dbfs is not None}

    def _emit_detections(self, channel: Channel, events: list[Event]) -> None:
        for event in events:
            at = self._tracker.get_timestamp(round(event.start_s * self._tracker.rate_hz))
            calibrated = calibrate_event(event, self.config.settings.calibration_db)
            clip = channel.encode_clip(event)
            self._emit(Detection(at, calibrated, self._tracker.model_id, clip=clip))

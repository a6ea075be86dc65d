"""One hydrophone: its detector, its level meter, and enough recent audio to cut clips from."""

from collections import deque
from dataclasses import replace
from math import ceil
from typing import Any

from numpy.typing import NDArray

from upcall.buoy.health.audio_levels import create_level_meter
from upcall.buoy.log.records import Clip
from upcall.buoy.runtime.clip_encoder import LEAD_S, TRAIL_S, ClipEncoder
from upcall.buoy.runtime.config import RuntimeConfig
from upcall.buoy.runtime.decimator import Decimator, find_shared_step
from upcall.detection.audio_history import AudioHistory
from upcall.detection.detector import Detector
from upcall.events.event import Event

_MAX_WARM_UP_SAMPLES = 100_000
_RECENT_EVENT_COUNT = 256


class Channel:
    """`number` counts from 1. Call `reset` before the first samples and after each `finish`."""

    def __init__(self, number: int, rate_hz: int, config: RuntimeConfig) -> None:
        self.number = number
        self.meter = create_level_meter(rate_hz)
        self._source_rate_hz = rate_hz
        self._decimator = Decimator(find_shared_step(config.model, rate_hz), rate_hz)
        self._history = AudioHistory()
        self._recent_events: deque[Event] = deque(maxlen=_RECENT_EVENT_COUNT)
        self._swap_s = 0.0
        self._previous_latencies_s: dict[str, float] = {}
        self._create_detector(config)

    def _create_detector(self, config: RuntimeConfig) -> None:
        model, self._rate_hz = config.model, self._decimator.output_rate_hz
        self.detector: Detector = Detector(
            model, self._rate_hz, config.thresholds, quiet=True, measures_noise=True
        )
        self._encoder = ClipEncoder(model, self._rate_hz, self._source_rate_hz)
        # The model's whole memory makes a swap exact, but at high rates it takes megabytes.
        warm_up_s = min(model.memory_s, _MAX_WARM_UP_SAMPLES / self._rate_hz)
        self._history.capacity = ceil((model.latency_s + max(warm_up_s, LEAD_S)) * self._rate_hz)

    def reset(self, start_sample: int) -> None:
        start_sample = self._decimator.reset(start_sample)
        self.detector.reset(start_sample)
        self._history.reset(start_sample)
        self._swap_s = 0.0

    def feed(self, samples: NDArray[Any]) -> list[Event]:
        """The array is kept, so the caller must not reuse it."""
        samples = self._decimator.feed(samples)
        self._history.append(samples)
        events = self.detector.feed(samples)
        return self._select_new_events(events) if events else events

    def finish(self) -> list[Event]:
        # Events are cut at the end of the stream, which the decimator's output falls short of.
        cut_s = round(self._history.end / self._rate_hz, 4)
        end_s = round(self._decimator.input_end / self._source_rate_hz, 4)
        events = [
            replace(e, end_s=end_s) if e.end_s == cut_s else e for e in self.detector.finish()
        ]
        return self._select_new_events(events)

    def apply_config(self, config: RuntimeConfig) -> list[Event]:
        """Replace the detector. The new one is fed the history, so no call falls between them."""
        self._swap_s = self._history.end / self._rate_hz
        self._previous_latencies_s = self.detector.latencies_s
        if (step := find_shared_step(config.model, self._source_rate_hz)) != self._decimator.step:
            self._replace_decimator(Decimator(step, self._source_rate_hz))
        self._create_detector(config)
        self.detector.reset(self._history.start)
        events = [event for block in self._history.blocks for event in self.detector.feed(block)]
        return self._select_new_events(events)

    def _replace_decimator(self, decimator: Decimator) -> None:
        start_sample, blocks = self._decimator.restore_input(self._history)
        self._decimator = decimator
        self._history.reset(decimator.reset(start_sample))
        self._history.capacity = self._history.capacity * decimator.output_rate_hz // self._rate_hz
        for block in blocks:
            self._history.append(decimator.feed(block))

    def _select_new_events(self, events: list[Event]) -> list[Event]:
        events = [e for e in events if e.start_s >= self._swap_s or not self._is_repeat(e)]
        self._recent_events.extend(events)
        return events if self.number == 1 else [replace(e, channel=self.number) for e in events]

    def _is_repeat(self, event: Event) -> bool:
        """Return whether the previous detector had already decided on this call."""
        latencies_s = self._previous_latencies_s
        # Effort for a class that is new begins where the slowest previous class left off.
        settled_s = self._swap_s - latencies_s.get(event.label, max(latencies_s.values()))
        centre_s = (event.start_s + event.end_s) / 2
        return event.start_s < settled_s or any(
            recent.label == event.label and recent.start_s <= centre_s <= recent.end_s
            for recent in self._recent_events
        )

    def encode_clip(self, event: Event) -> Clip:
        start, stop = (round(time_s * self._rate_hz) for time_s in (event.start_s, event.end_s))
        # A long call needs as much audio around it to show its background.
        lead = max(round(LEAD_S * self._rate_hz), stop - start)
        trail = max(round(TRAIL_S * self._rate_hz), (stop - start) // 2)
        start = min(max(start - lead, self._history.start), self._history.end - 1)
        return self._encoder.encode(self._history.read(start, stop + trail), start)

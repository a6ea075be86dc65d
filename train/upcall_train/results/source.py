"""The read-only interface of a source of detections."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from upcall.errors import AudioError
from upcall_train.results.tables import Detection, StreamPosition, convert_to_detection


@dataclass(frozen=True)
class Excerpt:
    """Mono audio. `start_s` is relative to the detection's start, so is usually negative."""

    samples: NDArray[np.float32]
    rate_hz: int
    start_s: float

    def crop(self, start_s: float, end_s: float) -> "Excerpt":
        start, stop = (max(round((s - self.start_s) * self.rate_hz), 0) for s in (start_s, end_s))
        return Excerpt(self.samples[start:stop], self.rate_hz, self.start_s + start / self.rate_hz)


@dataclass(frozen=True)
class Thumbnail:
    """A precomputed spectrogram. Times are relative to the detection's start.

    `brightness` is in [0, 1], with one row per frequency, lowest first.
    """

    brightness: NDArray[np.float32]
    start_s: float
    end_s: float
    low_hz: float
    high_hz: float


class DetectionSource(ABC):
    """A source with `is_live` is polled for new detections. Methods may run on any thread."""

    name: str
    is_live = False

    @abstractmethod
    def read_detections(self, offset: int = 0) -> pl.DataFrame:
        """Return the rows from `offset` on, in DETECTION_SCHEMA. New rows come last."""

    @abstractmethod
    def read_effort(self) -> pl.DataFrame:
        """Return the analysed spans in EFFORT_SCHEMA, with no rows if they were not recorded."""

    def convert_row(self, row: Mapping[str, Any]) -> Detection:
        """Convert a row of DETECTION_SCHEMA, adding any values that were left unread."""
        return convert_to_detection(row)

    def list_recordings(self) -> dict[str, str]:
        """Map the stream of each recording, with or without detections, to its path."""
        return {}

    def read_excerpt(self, detection: Detection, start_s: float, end_s: float) -> Excerpt:
        """Read a span relative to the detection's start. Raise AudioError if there is no audio."""
        raise AudioError("This detection has no audio")

    def read_thumbnail(self, detection: Detection) -> Thumbnail | None:
        """Return the spectrogram to show if the detection has no audio."""
        return None

    def persist_audio(self, detection: Detection) -> StreamPosition | None:
        """Return the detection's position in an audio file that training can read, or None."""
        return None

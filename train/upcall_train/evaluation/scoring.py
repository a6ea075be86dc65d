"""Score the candidates of one class against its labelled calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from upcall.events.event import Event
from upcall.events.event_list import EventList
from upcall.model.model import ClassModel
from upcall.util.intervals import measure_spans
from upcall_train.acoustics.call_extraction import LabelledChannel, extract_calls
from upcall_train.evaluation.bootstrap import BlockedScores, BlockGrid, choose_block_s
from upcall_train.evaluation.matching import label_events
from upcall_train.evaluation.metrics import (
    DetectionCurve,
    compute_frame_metrics,
    mask_positive_frames,
)
from upcall_train.labels.label import Label


class ChannelCalls(NamedTuple):
    """A channel on which a class is scored, with its calls of that class."""

    source: LabelledChannel
    calls: list[Label]


@dataclass(frozen=True, repr=False)
class ClassResult:
    """Every candidate event of a class; `matches[i]` indexes the call matched to event i, if any.

    In a clip set, each clip gives only its best event.
    """

    model: ClassModel
    model_name: str
    events: EventList
    matches: list[int | None]
    calls: list[Label]
    curve: DetectionCurve
    blocked_scores: BlockedScores
    figures: dict[str, float]
    calls_by_channel: list[ChannelCalls]  # `calls`, grouped.

    def __repr__(self) -> str:
        return f"<ClassResult {self.model.label}: {self.format_summary()}>"

    def format_summary(self) -> str:
        if not self.calls:
            return f"no calls, {self.figures['false_per_hour']:.1f} false alarms per hour"
        return (
            f"{len(self.calls)} calls, average precision {self.figures['average_precision']:.3f}, "
            f"F1 {self.figures['f1']:.3f}"
        )

    @cached_property
    def call_snrs_db(self) -> list[float]:
        band = self.model.profile.low_hz, self.model.profile.high_hz
        return [
            snr
            for source, calls in self.calls_by_channel
            for _, snr in extract_calls(source, calls, band)
        ]


def count_reviewed_hours(sources: Sequence[LabelledChannel]) -> float:
    return sum(measure_spans(source.recording.reviewed) for source in sources) / 3600


def _build_grid(channels: Sequence[ChannelCalls]) -> BlockGrid:
    """Size the blocks of audio with calls separately: call-free audio may be far longer."""
    durations_s = [call.end_s - call.start_s for _, calls in channels for call in calls]
    blocks_s = {}
    for has_calls in (False, True):
        sources = [source for source, calls in channels if bool(calls) == has_calls]
        blocks_s[has_calls] = choose_block_s(3600 * count_reviewed_hours(sources), durations_s)
    return BlockGrid((s.recording.reviewed, blocks_s[bool(calls)]) for s, calls in channels)


def score_class(
    model: ClassModel,
    model_name: str,
    channels: Sequence[ChannelCalls],
    candidates: Sequence[Sequence[Event]],
) -> ClassResult:
    """`candidates` has a list for each of `channels`. The blocks depend on `channels` alone."""
    hours = count_reviewed_hours([source for source, _ in channels])
    all_calls = [call for _, calls in channels for call in calls]
    is_clips = all(source.recording.is_clip for source, _ in channels)
    grid = _build_grid(channels)
    events, frames = EventList(), []
    matches: list[int | None] = []
    call_blocks: list[int] = []
    rows: list[tuple[float, bool, int]] = []  # The score, whether it is a hit, and the block.
    for index, (((recording, _), calls), channel_candidates) in enumerate(
        zip(channels, candidates, strict=True)
    ):
        pairs = label_events(channel_candidates, calls, recording.reviewed, recording.is_clip)
        if recording.is_clip and not pairs:
            rows.append((0.0, bool(calls), grid.find_blocks(index, [0.0])[0]))
        times_s = [event.start_s if call is None else calls[call].start_s for event, call in pairs]
        for (event, call), block in zip(pairs, grid.find_blocks(index, times_s), strict=True):
            events.append(event)
            matches.append(None if call is None else len(call_blocks) + call)
            rows.append((event.score, call is not None, block))
        call_blocks += grid.find_blocks(index, [call.start_s for call in calls])
        reported = [event for event, _ in pairs if event.score >= model.threshold]
        reviewed_spans = [Label("", *span) for span in recording.reviewed]
        masks = [
            mask_positive_frames(x, recording.duration_s) for x in (reported, calls, reviewed_spans)
        ]
        frames.append(np.array(masks[:2])[:, masks[2]])
    scores, is_hit, blocks = np.array(rows, np.float64).reshape(-1, 3).T
    blocked_scores = BlockedScores(
        scores,
        is_hit.astype(bool),
        blocks.astype(np.int64),
        np.bincount(np.array(call_blocks, np.int64), minlength=len(grid.hours)),
        np.array(grid.hours),
    )
    curve = DetectionCurve.from_scores(scores, is_hit, len(all_calls), hours)
    figures = curve.summarize_metrics(model.threshold)
    if is_clips:
        figures["roc_area"] = curve.roc_area
    else:
        frame_metrics = compute_frame_metrics(*np.concatenate(frames, axis=1))
        figures |= {f"frame_{name}": value for name, value in frame_metrics.items()}
    calls_by_channel = [channel for channel in channels if channel.calls]
    return ClassResult(
        model,
        model_name,
        events,
        matches,
        all_calls,
        curve,
        blocked_scores,
        figures,
        calls_by_channel,
    )

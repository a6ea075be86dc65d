"""Find audio that is present twice, so that its calls and its effort are counted once."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, tzinfo

import numpy as np
from numpy.typing import NDArray

from upcall.audio import comparison
from upcall.audio.filename_time import convert_to_utc
from upcall.errors import AudioError
from upcall.scan.planning import JOIN_TOLERANCE_S, RecordingInfo, list_successive_pairs

_MAX_LISTED_FILES = 10

_logger = logging.getLogger(__name__)


def find_duplicates(sources: Sequence[RecordingInfo], zone: tzinfo | None = None) -> dict[str, str]:
    """Map each file that is a whole or truncated copy of another to the file to use instead.

    Files with different start times are never duplicates, because either time could be right.
    """
    duplicates: dict[str, str] = {}
    conflicts: list[str] = []
    for group in _group_sources(sources, _get_content_key):
        group.sort(key=_rank_source)
        dated_groups = _split_by_start(group, zone)
        for dated_group in dated_groups:
            duplicates |= _find_exact_copies([], dated_group)
        originals = [dated_group[0] for dated_group in dated_groups]
        duplicates |= _find_exact_copies(originals, [s for s in group if not s.timeline.start])
        should_compare = len(originals) > 1 and len(conflicts) < _MAX_LISTED_FILES
        if should_compare and _has_same_samples(*originals[:2]):
            conflicts.append(
                f"{originals[0].file} and {originals[1].file} hold the same samples under "
                "different start times: both are searched; remove the one that is wrong"
            )
    _log_limited(conflicts)
    if len({(s.rate_hz, s.subtype, len(s.timeline.runs) > 1) for s in sources}) > 1:
        dated = [s for s in sources if s.timeline.start and s.file not in duplicates]
        for group in _group_sources(dated, lambda s: (_get_clock_time(s), s.channels)):
            duplicates |= _find_expanded_copies(group)
            remaining = (source for source in group if source.file not in duplicates)
            duplicates |= _find_converted_copies(sorted(remaining, key=_rank_source))
    duplicates = {file: duplicates.get(original, original) for file, original in duplicates.items()}
    _log_limited([f"{file} is skipped: it repeats {kept}" for file, kept in duplicates.items()])
    return duplicates


def trim_overlaps(sources: Sequence[RecordingInfo]) -> list[RecordingInfo]:
    """Shorten each file whose last samples are the first of its recorder's next file.

    A file that lies wholly within its predecessor is dropped.
    """
    trimmed, messages = dict(enumerate(sources)), []
    # For each dropped file, the file that contains it and how much later that one ends.
    containers: dict[int, tuple[int, float]] = {}
    for previous_index, next_index, previous_gap_s in list_successive_pairs(sources):
        index, remaining_s = containers.get(previous_index, (previous_index, 0.0))
        source, later, gap_s = sources[index], sources[next_index], previous_gap_s - remaining_s
        if gap_s > -JOIN_TOLERANCE_S:
            continue
        frame = _find_overlap_start(source, later, gap_s)
        if frame is None:
            messages.append(
                f"{source.file} ends {-gap_s:.1f} s after {later.file} starts, but their samples "
                "differ: both are searched in full; check the times in their names"
            )
        elif frame and frame + later.frames >= source.frames:
            trimmed[index] = source._replace(frames=frame, repeated_frames=source.frames - frame)
            overlap_s = (source.frames - frame) / source.rate_hz
            messages.append(
                f"The last {overlap_s:.1f} s of {source.file} are skipped: "
                f"{later.file} repeats them"
            )
        elif frame + later.frames <= source.frames:
            del trimmed[next_index]
            containers[next_index] = index, (source.frames - frame - later.frames) / source.rate_hz
            messages.append(f"{later.file} is skipped: it repeats part of {source.file}")
    _log_limited(messages)
    return list(trimmed.values())


def _find_overlap_start(source: RecordingInfo, later: RecordingInfo, gap_s: float) -> int | None:
    expected_frame = source.frames + round(gap_s * source.rate_hz)
    radius = round(JOIN_TOLERANCE_S * source.rate_hz)
    if len(source.timeline.runs) == 1:
        with suppress(AudioError), source.open() as audio, later.open() as later_audio:
            return comparison.find_repetition(
                audio, later_audio, expected_frame - radius, expected_frame + radius
            )
    return None


def _group_sources(
    sources: Iterable[RecordingInfo], get_key: Callable[[RecordingInfo], Hashable]
) -> list[list[RecordingInfo]]:
    """Return the groups of two or more sources that share a key."""
    groups = defaultdict(list)
    for source in sources:
        groups[get_key(source)].append(source)
    return [group for group in groups.values() if len(group) > 1]


def _get_content_key(source: RecordingInfo) -> Hashable:
    # Silent files from different recorders are identical, so only their names can relate them.
    identity = source.path.rpartition(".")[0] if source.fingerprint is None else source.fingerprint
    return source.rate_hz, source.channels, identity


def _get_clock_time(source: RecordingInfo) -> datetime | None:
    """Return the start as its name or its recorder states it, without zone or fraction."""
    timestamp = source.timeline.name_timestamp
    time = timestamp.time if timestamp else source.timeline.start
    return time and time.replace(microsecond=0, tzinfo=None)


def _rank_source(source: RecordingInfo) -> tuple[object, ...]:
    """Rank first the copy with the most audio and the best times, then the shortest path."""
    start, runs = source.timeline.start, source.timeline.runs
    return (
        -source.frames,
        -len(runs),
        start is None,
        start is None or start.tzinfo is None,
        source.subtype in ("PCM_16", "PCM_U8", "PCM_S8"),
        source.path.count(os.sep),
        len(source.path),
    )


def _compute_digest(source: RecordingInfo, stop: int, start: int = 0) -> bytes:
    try:
        with source.open() as audio:
            return comparison.compute_digest(audio, start, stop)
    except AudioError:
        return os.fsencode(source.path)  # Unique, so that the scan reports the error.


def _split_by_start(
    sources: Iterable[RecordingInfo], zone: tzinfo | None
) -> list[list[RecordingInfo]]:
    """Group the sources whose starts agree as clock times or in UTC. Omit those with no start."""
    groups: list[list[RecordingInfo]] = []
    by_time: dict[datetime, list[RecordingInfo]] = {}
    for source in sources:
        if start := source.timeline.start:
            start_utc = convert_to_utc(start.replace(microsecond=0), zone)
            times = [time for time in (_get_clock_time(source), start_utc) if time]
            if not (group := next((by_time[time] for time in times if time in by_time), [])):
                groups.append(group)
            group.append(source)
            by_time |= dict.fromkeys(times, group)
    return groups


def _find_exact_copies(
    originals: Sequence[RecordingInfo], candidates: Sequence[RecordingInfo]
) -> dict[str, str]:
    """Find the `candidates` that repeat one of `originals` or an earlier candidate."""
    if not candidates or len(originals) + len(candidates) < 2:
        return {}
    files = {(s.frames, _compute_digest(s, s.frames)): s.file for s in reversed(originals)}
    longest = max([*originals, *candidates], key=lambda source: source.frames)
    duplicates, prefix_lengths = {}, {longest.frames}
    for source in candidates:
        if source.frames not in prefix_lengths and source.unfinished:
            prefix_lengths.add(source.frames)
            files[source.frames, _compute_digest(longest, source.frames)] = longest.file
        key = source.frames, _compute_digest(source, source.frames)
        if files.setdefault(key, source.file) != source.file:
            duplicates[source.file] = files[key]
    return duplicates


def _has_same_samples(first: RecordingInfo, second: RecordingInfo) -> bool:
    return first.frames == second.frames and (
        _compute_digest(first, first.frames) == _compute_digest(second, second.frames)
    )


def _find_expanded_copies(group: Sequence[RecordingInfo]) -> dict[str, str]:
    """Find the copies of files with gaps in which silence fills the gaps."""
    duplicates = {}
    for original in (source for source in group if len(source.timeline.runs) > 1):
        run = max(original.timeline.runs, key=lambda run: run.end_s - run.start_s)
        start, stop, copy_start = (round(time_s * original.rate_hz) for time_s in run)
        for source in group:
            is_expanded = len(source.timeline.runs) == 1 and source.frames > original.frames
            if is_expanded and abs(source.duration_s - original.elapsed_s) < JOIN_TOLERANCE_S:
                copy_digest = _compute_digest(source, copy_start + stop - start, copy_start)
                if copy_digest == _compute_digest(original, stop, start):
                    duplicates[source.file] = original.file
    return duplicates


def _find_converted_copies(group: Sequence[RecordingInfo]) -> dict[str, str]:
    """`group` is ranked, and its files have one start time."""
    spectra: dict[tuple[str, int], NDArray[np.complex128]] = {}

    def get_spectrum(source: RecordingInfo, centre_s: int) -> NDArray[np.complex128]:
        if (source.file, centre_s) not in spectra:
            with source.open() as audio:
                spectra[source.file, centre_s] = comparison.compute_phase_spectrum(audio, centre_s)
        return spectra[source.file, centre_s]

    def is_copy(source: RecordingInfo, original: RecordingInfo) -> bool:
        if (source.rate_hz, source.subtype) == (original.rate_hz, original.subtype):
            return False
        if abs(source.duration_s - original.duration_s) > JOIN_TOLERANCE_S:
            return False
        centres_s = (round(original.duration_s * fraction) for fraction in (0.5, 0.25, 0.75))
        with suppress(AudioError):
            return all(
                comparison.match_phase_spectra(get_spectrum(source, t), get_spectrum(original, t))
                for t in centres_s
            )
        return False

    duplicates: dict[str, str] = {}
    originals: list[RecordingInfo] = []
    for source in group:
        if original := next((each for each in originals if is_copy(source, each)), None):
            duplicates[source.file] = original.file
        else:
            originals.append(source)
    return duplicates


def _log_limited(messages: Sequence[str]) -> None:
    for message in messages[:_MAX_LISTED_FILES]:
        _logger.warning("%s", message)
    if len(messages) > _MAX_LISTED_FILES:
        _logger.warning("Likewise for %d more files", len(messages) - _MAX_LISTED_FILES)

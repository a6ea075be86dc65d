"""Save the audio of each detection."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile

from upcall.errors import AudioError
from upcall.events.event import Event
from upcall.scan.planning import RecordingInfo
from upcall.util.atomic_write import write_atomically

MARGIN_S = 1.0


def save_clips(
    events: Sequence[Event], sources: Sequence[RecordingInfo], directory: Path, root: str
) -> None:
    """Write each event's channel, with a margin, at the rate and depth of its recording."""
    by_file = {source.file: source for source in sources}
    for event in events:
        source = by_file[event.file]
        start = source.start_frame + round((event.start_s - MARGIN_S) * source.rate_hz)
        stop = source.start_frame + round((event.end_s + MARGIN_S) * source.rate_hz)
        label = re.sub(r"[^\w-]+", "_", event.label)[:40]
        stem = source.get_relative_name(root)
        name = f"{stem}_{event.start_s:010.3f}s_ch{event.channel}_{label}.wav"
        with write_atomically(directory / name) as temporary_path:
            temporary_path.write_bytes(_encode_wav(sources, start, stop, event.channel))


def _encode_wav(sources: Sequence[RecordingInfo], start: int, stop: int, channel: int) -> bytes:
    """Encode frames `start` to `stop` of a stream. Unreadable frames are written as silence."""
    start, stop = max(start, sources[0].start_frame), min(stop, sources[-1].end_frame)
    samples, subtype = np.zeros(stop - start, np.float32), "FLOAT"
    for source in sources:
        low, high = max(start, source.start_frame), min(stop, source.end_frame)
        if low < high:
            with suppress(AudioError), source.open() as audio:
                excerpt = audio.read(low - source.start_frame, high - source.start_frame)
                samples[low - start : high - start] = excerpt[:, channel - 1]
                subtype = audio.subtype if audio.subtype in ("PCM_16", "PCM_24") else "FLOAT"
    wav = io.BytesIO()
    soundfile.write(wav, samples, sources[0].rate_hz, subtype, format="WAV")
    return wav.getvalue()

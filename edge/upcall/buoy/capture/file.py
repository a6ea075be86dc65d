"""Replay a recording."""

import os
from collections.abc import Iterator
from pathlib import Path

from upcall.audio import Recording
from upcall.buoy.capture.base import AudioFormat, AudioSource


class FileSource(AudioSource):
    is_replay = True

    def __init__(self, path: Path) -> None:
        self._recording = recording = Recording(path)
        self.name = os.fsencode(path.absolute()).decode(errors="replace")
        dtype = next(recording.read_blocks(0, 1)).dtype.name
        self.format = AudioFormat(recording.rate_hz, recording.channels, dtype)

    def __iter__(self) -> Iterator[bytes]:
        for block in self._recording.read_blocks():
            if self.is_stopping:
                return
            yield block.tobytes()

    def close(self) -> None:
        self._recording.close()

"""Cache preprocessed training audio on disk."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from typing import IO

import numpy as np

from upcall_train.acoustics.stft import Samples


class AudioCache:
    """Store preprocessed audio in a temporary file, to bound memory use."""

    def __init__(self) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def store(self, samples: Samples) -> Callable[[], Samples]:
        offset = self._file.tell()
        samples.tofile(self._file)
        return partial(self._read, offset, samples.nbytes)

    def _read(self, offset: int, size: int) -> Samples:
        return np.frombuffer(os.pread(self._file.fileno(), size, offset), np.float32)

    def close(self) -> None:
        self._file.close()

"""The most recent samples of a stream."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray


class AudioHistory:
    """Keeps at least `capacity` samples, from index `start` to `end`, without copying them."""

    def __init__(self) -> None:
        self.capacity = 0
        self.blocks: deque[NDArray[Any]] = deque()
        self.start = self.end = 0

    def reset(self, start_sample: int) -> None:
        self.blocks.clear()
        self.start = self.end = start_sample

    def append(self, samples: NDArray[Any]) -> None:
        """The array is kept, so the caller must not reuse it."""
        blocks = self.blocks
        while blocks and self.end - self.start - len(blocks[0]) >= self.capacity:
            self.start += len(blocks.popleft())
        blocks.append(samples)
        self.end += len(samples)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """Return the samples from `start`, which must still be held, to `stop` or the end."""
        parts, position = [], self.start
        for block in self.blocks:
            block_start, position = position, position + len(block)
            if position > start:
                parts.append(block[max(start - block_start, 0) : stop - block_start])
            if position >= stop:
                break
        return np.concatenate(parts)

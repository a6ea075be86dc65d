"""Lossless coding of a grid of levels: a binary range coder with adaptive, context-based counts."""

from collections import defaultdict
from collections.abc import Callable, Sequence

LEVEL_COUNT = 4
_MAX_CONTEXT = 12
_MIN_RANGE = 1 << 24

type Levels = list[list[int]]


def _code_grid(
    column_count: int, row_count: int, code_bit: Callable[[int, int, int, int], bool]
) -> Levels:
    """Return `levels[column][row]`, coded in unary by `code_bit(column, row, level, split)`.

    `split` is the probability, in 65,536ths, that the cell does not exceed `level`.
    """
    counts: defaultdict[tuple[int, int], list[int]] = defaultdict(lambda: [1, 1])
    levels, previous = [], [0] * (row_count + 2)
    for column in range(column_count):
        current = [0] * (row_count + 2)  # Padded with a zero at each end.
        for row in range(row_count):
            context = 2 * (current[row] + previous[row + 1]) + previous[row] + previous[row + 2]
            level = 0
            while level < LEVEL_COUNT - 1:
                pair = counts[level, min(context, _MAX_CONTEXT)]
                bit = code_bit(column, row, level, (pair[0] << 16) // (pair[0] + pair[1]))
                pair[bit] += 2
                if not bit:
                    break
                level += 1
            current[row + 1] = level
        levels.append(current[1:-1])
        previous = current
    return levels


def encode_levels(levels: Sequence[Sequence[int]]) -> bytes:
    """Encode `levels[column][row]`, each below LEVEL_COUNT. Trailing zero bytes are omitted."""
    low, width, byte_count = 0, 1 << 32, 4

    def encode_bit(column: int, row: int, level: int, split: int) -> bool:
        nonlocal low, width, byte_count
        bound, bit = (width >> 16) * split, levels[column][row] > level
        low, width = (low + bound, width - bound) if bit else (low, bound)
        while width < _MIN_RANGE:
            low, width, byte_count = low << 8, width << 8, byte_count + 1
        return bit

    _code_grid(len(levels), len(levels[0]), encode_bit)
    return (low + -low % _MIN_RANGE).to_bytes(byte_count).rstrip(b"\0")


def decode_levels(data: bytes, column_count: int, row_count: int) -> Levels:
    """Return `levels[column][row]`. Every `data` decodes to some grid."""
    remaining = iter(data[4:])
    value, width = int.from_bytes(data[:4].ljust(4, b"\0")), 1 << 32

    def decode_bit(_column: int, _row: int, _level: int, split: int) -> bool:
        nonlocal value, width
        bound = (width >> 16) * split
        bit = value >= bound
        value, width = (value - bound, width - bound) if bit else (value, bound)
        while width < _MIN_RANGE:
            value, width = value << 8 | next(remaining, 0), width << 8
        return bit

    return _code_grid(column_count, row_count, decode_bit)

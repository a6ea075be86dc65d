"""Score rows of float32 with a compiled library: LIBRARY SYMBOL WIDTH, from stdin to stdout."""

import ctypes
import sys
from array import array

if __name__ == "__main__":
    score, width = getattr(ctypes.CDLL(sys.argv[1]), sys.argv[2]), int(sys.argv[3])
    score.restype = ctypes.c_float
    rows = array("f", sys.stdin.buffer.read())
    row = ctypes.c_float * width
    margins = (score(row.from_buffer(rows, 4 * offset)) for offset in range(0, len(rows), width))
    sys.stdout.buffer.write(array("f", margins))

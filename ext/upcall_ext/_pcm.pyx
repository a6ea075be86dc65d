"""Convert packed 24-bit samples, on which libsndfile spends longer than the detector does."""

from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from upcall_ext.common.simd cimport widen_int24s


def convert_int24(const uint8_t[::1] data, float[::1] out):
    """Fill `out`, with a full scale of 1, from the little-endian samples in `data`."""
    cdef Py_ssize_t i, count = out.shape[0], group_count = max(count - 2, 0) // 4
    cdef const uint8_t *source = &data[0]
    cdef float *target = &out[0]
    cdef uint8_t padded[16]
    cdef float converted[4]
    if data.shape[0] != 3 * count:
        raise ValueError(f"data must have {3 * count} bytes, got {data.shape[0]}")
    memset(padded, 0, sizeof(padded))
    with nogil:
        for i in range(group_count):
            widen_int24s(source + 12 * i, target + 4 * i)
        for i in range(4 * group_count, count):  # A 16-byte load would pass the end of `data`.
            memcpy(padded, source + 3 * i, 3)
            widen_int24s(padded, converted)
            target[i] = converted[0]

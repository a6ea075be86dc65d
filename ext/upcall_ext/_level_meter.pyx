"""Level, peak, clipping and flat line of a stream, frame by frame."""

cimport cython
from libc.math cimport fabsf, isfinite
from libc.stdint cimport int64_t

from upcall_ext.common.arrays cimport fill_array
from upcall_ext.common.sample_buffer cimport (
    PyBuffer_Release, Py_buffer, SampleCursor, acquire_buffer, copy_samples,
)
from upcall_ext.common.simd cimport LANES, max8, sum8, vf, vload, vmax, vmin, vset, vstore

cdef enum:
    CHUNK_SAMPLES = 1024
    PARTIAL_SUM_COUNT = 8  # Partial sums, the same in number for any vector width.

cdef float FULL_SCALE = 0.999
cdef float MAX_VALID_AMPLITUDE = 1e12


cdef struct BlockStatistics:
    float first
    float second
    float low
    float high


cdef inline BlockStatistics compute_block_statistics(
    const float *x, Py_ssize_t count, float origin
) noexcept nogil:
    """Sum about `origin` to keep precision. `count` is a multiple of PARTIAL_SUM_COUNT."""
    cdef vf first[2]
    cdef vf second[2]
    cdef vf centre = vset(origin), low = vset(0), high = vset(0), value
    cdef float folded[4][PARTIAL_SUM_COUNT]
    cdef Py_ssize_t block, k
    for k in range(PARTIAL_SUM_COUNT // LANES):
        first[k] = second[k] = vset(0)
    for block in range(count // PARTIAL_SUM_COUNT):
        for k in range(PARTIAL_SUM_COUNT // LANES):
            value = vload(x + block * PARTIAL_SUM_COUNT + k * LANES) - centre
            first[k] = first[k] + value
            second[k] = second[k] + value * value
            low, high = vmin(low, value), vmax(high, value)
    for k in range(PARTIAL_SUM_COUNT // LANES):
        vstore(folded[0] + k * LANES, first[k])
        vstore(folded[1] + k * LANES, second[k])
        vstore(folded[2] + k * LANES, vset(0) - low)
        vstore(folded[3] + k * LANES, high)
    return BlockStatistics(sum8(folded[0]), sum8(folded[1]), -max8(folded[2]), max8(folded[3]))


@cython.final
cdef class LevelMeter:
    """Frames are `frame` samples long. NaN counts as the frame's first sample."""

    cdef float chunk[CHUNK_SAMPLES + PARTIAL_SUM_COUNT]
    cdef float origin, peak
    cdef double first, second, energy
    cdef int64_t frame, frame_offset, position, measured_count, sample_count, clipped_count
    cdef int64_t flat_samples
    cdef readonly bint is_flat

    def __init__(self, int64_t frame, int64_t position=0):
        self.frame, self.position = frame, position

    def feed(self, array):
        """Return the samples at which a flat line began or ended, or None."""
        cdef Py_buffer view
        cdef SampleCursor samples
        cdef int64_t capacity
        cdef list changes = None
        acquire_buffer(array, &view, &samples)
        while samples.count:
            capacity = min(<int64_t>CHUNK_SAMPLES, self.frame - self.frame_offset)
            self.accumulate_chunk(copy_samples(&samples, self.chunk, capacity))
            if self.frame_offset == self.frame and self.close_frame():
                changes = (changes or []) + [self.position - self.frame]
        PyBuffer_Release(&view)
        return changes

    def pop_statistics(self):
        """Mean power, peak, fraction clipped and flat samples since the last reading."""
        power = self.energy / self.measured_count if self.measured_count else None
        reading = power, self.peak, <double>self.clipped_count / max(
            self.sample_count, 1
        ), self.flat_samples
        self.energy = self.peak = 0
        self.measured_count = self.sample_count = self.clipped_count = self.flat_samples = 0
        return reading

    cdef void accumulate_chunk(self, Py_ssize_t count) noexcept:
        cdef Py_ssize_t i
        cdef Py_ssize_t padded = (count + PARTIAL_SUM_COUNT - 1) & -PARTIAL_SUM_COUNT
        cdef float *x = self.chunk
        cdef float peak
        cdef BlockStatistics sums
        if not self.frame_offset:
            self.origin = x[0] if fabsf(x[0]) < MAX_VALID_AMPLITUDE else 0
        fill_array(x + count, padded - count, self.origin)
        sums = compute_block_statistics(x, padded, self.origin)
        if not isfinite(sums.second):
            for i in range(count):
                x[i] = x[i] if fabsf(x[i]) < MAX_VALID_AMPLITUDE else self.origin
            sums = compute_block_statistics(x, padded, self.origin)
        peak = max(fabsf(self.origin + sums.low), fabsf(self.origin + sums.high))
        if peak >= FULL_SCALE:
            for i in range(count):
                self.clipped_count += fabsf(x[i]) >= FULL_SCALE
        self.peak = max(self.peak, peak)
        self.first += sums.first
        self.second += sums.second
        self.frame_offset += count
        self.sample_count += count
        self.position += count

    cdef bint close_frame(self) noexcept:
        """Whether this frame is flat and the last was not, or the reverse."""
        cdef bint was_flat = self.is_flat
        self.is_flat = self.second == 0
        self.flat_samples += self.is_flat * self.frame
        self.energy += max(self.second - self.first * self.first / self.frame, 0.0)
        self.measured_count += self.frame
        self.first = self.second = self.frame_offset = 0
        return self.is_flat != was_flat

"""A polyphase filter whose every output depends only on its absolute index in the stream."""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memmove

from upcall_ext.common.arrays cimport allocate_aligned, fill_array
from upcall_ext.common.sample_buffer cimport (
    PyBuffer_Release, Py_buffer, SampleCursor, acquire_buffer, copy_samples,
)
from upcall_ext.common.simd cimport LANES, sum8, vf, vload, vset, vstore

cdef enum:
    CHUNK_SAMPLES = 8192
    # Partial sums of the dot product, the same in number for any vector width.
    PARTIAL_SUM_COUNT = 16
    OUTPUT_BATCH_SIZE = 4  # Outputs that share the loads of one filter.


cdef inline void compute_dot_products(
    const float *samples, Py_ssize_t stride, const float *weights, Py_ssize_t taps,
    float *out, int outputs,
) noexcept nogil:
    """Apply one filter at up to OUTPUT_BATCH_SIZE offsets, `stride` samples apart."""
    cdef vf sums[OUTPUT_BATCH_SIZE][4]
    cdef float folded[8]
    cdef Py_ssize_t block, k, n
    for n in range(outputs):
        for k in range(PARTIAL_SUM_COUNT // LANES):
            sums[n][k] = vset(0)
    for block in range(taps // PARTIAL_SUM_COUNT):
        for k in range(PARTIAL_SUM_COUNT // LANES):
            for n in range(outputs):
                sums[n][k] += vload(samples + n * stride + k * LANES) * vload(weights + k * LANES)
        samples += PARTIAL_SUM_COUNT
        weights += PARTIAL_SUM_COUNT
    for n in range(outputs):
        for k in range(8 // LANES):
            vstore(folded + k * LANES, sums[n][k] + sums[n][k + 8 // LANES])
        out[n] = sum8(folded)


@cython.final
cdef class PolyphaseFilter:
    """Output n lies at input n * down / up. Row p of `filters` is for a fraction p / phases."""

    cdef list allocations
    cdef float *filters
    cdef float *buffer
    cdef Py_ssize_t taps, phases, count
    cdef int64_t up, down, fraction

    def __init__(self, const float[:, ::1] filters, int64_t up, int64_t down):
        self.allocations = []
        self.phases, self.taps, self.up, self.down = filters.shape[0], filters.shape[1], up, down
        self.filters = <float *>allocate_aligned(self.allocations, 4 * self.phases * self.taps)
        memcpy(self.filters, &filters[0, 0], 4 * self.phases * self.taps)
        self.buffer = <float *>allocate_aligned(self.allocations, 4 * (self.taps + CHUNK_SAMPLES))

    def reset(self, int64_t fraction, Py_ssize_t missing_count):
        """Start with the first output's fraction (of `up`) and this many taps before the stream."""
        self.fraction, self.count = fraction, missing_count
        fill_array(self.buffer, missing_count, NAN)

    def feed(self, array, float[::1] out):
        """Write the outputs that these samples complete, and return their count."""
        cdef Py_buffer view
        cdef SampleCursor samples
        cdef Py_ssize_t output_count = 0
        acquire_buffer(array, &view, &samples)
        with nogil:
            while samples.count:
                self.count += copy_samples(
                    &samples, self.buffer + self.count, self.taps + CHUNK_SAMPLES - self.count
                )
                output_count += self.filter_buffer(&out[output_count])
        PyBuffer_Release(&view)
        return output_count

    cdef Py_ssize_t filter_buffer(self, float *out) noexcept nogil:
        cdef Py_ssize_t output_count = 0, first = 0, phase, taps = self.taps
        cdef Py_ssize_t advance = self.down // self.up
        cdef int64_t remainder = self.down % self.up, fraction = self.fraction
        while self.up == 1 and first + (OUTPUT_BATCH_SIZE - 1) * advance + taps <= self.count:
            compute_dot_products(
                self.buffer + first, advance, self.filters, taps, out + output_count,
                OUTPUT_BATCH_SIZE
            )
            output_count += OUTPUT_BATCH_SIZE
            first += OUTPUT_BATCH_SIZE * advance
        while first + taps <= self.count:
            phase = fraction if self.phases == self.up else fraction * self.phases // self.up
            compute_dot_products(
                self.buffer + first, 0, self.filters + phase * taps, taps, out + output_count, 1
            )
            output_count += 1
            first += advance
            fraction += remainder
            if fraction >= self.up:
                fraction -= self.up
                first += 1
        self.fraction = fraction
        self.count -= first
        memmove(self.buffer, self.buffer + first, 4 * self.count)
        return output_count

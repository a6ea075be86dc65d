"""Find runs of one constant value, reading only a few samples of audio that varies."""

cimport cython
from libc.stdint cimport int16_t, int64_t

from upcall_ext.common.sample_buffer cimport (
    PyBuffer_Release, Py_buffer, SampleCursor, acquire_buffer,
)


cdef inline float get_sample(const SampleCursor *samples, Py_ssize_t index) noexcept nogil:
    """Return a sample, with NaN replaced by a value that equals itself."""
    cdef const char *address = samples.data + index * samples.stride
    if samples.is_int16:
        return (<const int16_t *>address)[0] * <float>(1.0 / 32768)
    cdef float value = (<const float *>address)[0]
    return value if value == value else <float>3e38


@cython.final
cdef class FlatRunFinder:
    """Finds the runs of at least `min_length` samples. The first sample has index `position`."""

    cdef int64_t min_length, position, run_start
    cdef float run_value
    cdef list runs

    def __init__(self, int64_t min_length, int64_t position):
        self.min_length, self.runs = max(min_length, 2), []
        self.position = self.run_start = position

    def feed(self, array):
        cdef Py_buffer view
        cdef SampleCursor samples
        cdef Py_ssize_t index = 0, probe, start
        acquire_buffer(array, &view, &samples)
        try:
            while True:
                while index < samples.count and get_sample(&samples, index) == self.run_value:
                    index += 1
                if index == samples.count:
                    break
                self.close_run(self.position + index)
                # A run that starts at or after `index` and does not reach `probe` is too short.
                start = probe = min(index + self.min_length, samples.count) - 1
                self.run_value = get_sample(&samples, probe)
                while start > index and get_sample(&samples, start - 1) == self.run_value:
                    start -= 1
                self.run_start, index = self.position + start, probe + 1
            self.position += samples.count
        finally:
            PyBuffer_Release(&view)

    def finish(self):
        """End the stream, and return the (start, stop) indices of all its runs."""
        self.close_run(self.position)
        return self.runs

    cdef int close_run(self, int64_t stop) except -1:
        if stop - self.run_start >= self.min_length:
            self.runs.append((self.run_start, stop))
        return 0

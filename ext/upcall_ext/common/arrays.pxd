# Allocation and indexing helpers.

from libc.stdint cimport uintptr_t


cdef inline void *allocate_aligned(list allocations, Py_ssize_t byte_count) except NULL:
    """Return zeroed, cache-line-aligned memory that lives as long as `allocations`."""
    block = bytearray(byte_count + 64)
    allocations.append(block)
    return <void *>((<uintptr_t><char *>block + 63) & ~<uintptr_t>63)


cdef inline void fill_array(float *values, Py_ssize_t count, float value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        values[i] = value


cdef inline int clamp_index(int index, int low, int high) noexcept nogil:
    return min(max(index, low), high)

# Convert the caller's int16 or float32 samples to float32 with a full scale of 1.

from libc.stdint cimport int16_t
from libc.string cimport memcpy

cdef struct SampleCursor:
    const char *data
    Py_ssize_t count
    Py_ssize_t stride  # In bytes.
    bint is_int16


cdef extern from "Python.h":
    ctypedef struct Py_buffer:
        void *buf
        Py_ssize_t itemsize
        int ndim
        char *format
        Py_ssize_t *shape
        Py_ssize_t *strides
    int PyObject_GetBuffer(object, Py_buffer *, int) except -1
    void PyBuffer_Release(Py_buffer *)
    enum: PyBUF_RECORDS_RO


cdef inline int acquire_buffer(object array, Py_buffer *view, SampleCursor *cursor) except -1:
    """Acquire a 1-D int16 or float32 buffer. This is ten times as fast as a memoryview."""
    PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO)
    if view.ndim != 1 or view.format[0] not in b"hf" or view.format[1]:
        PyBuffer_Release(view)
        raise TypeError("samples must be a one-dimensional int16 or float32 array")
    cursor[0] = SampleCursor(<char *>view.buf, view.shape[0], view.strides[0], view.itemsize == 2)
    return 0


cdef inline Py_ssize_t copy_samples(
    SampleCursor *cursor, float *out, Py_ssize_t capacity
) noexcept nogil:
    """Copy up to `capacity` samples into `out`, advance `cursor`, and return their count."""
    cdef Py_ssize_t i, count = min(capacity, cursor.count), stride = cursor.stride
    cdef const char *data = cursor.data
    cdef float scale = 1.0 / 32768
    if cursor.is_int16 and stride == 2:
        for i in range(count):
            out[i] = (<const int16_t *>data)[i] * scale
    elif cursor.is_int16:
        for i in range(count):
            out[i] = (<const int16_t *>(data + i * stride))[0] * scale
    elif stride == 4:
        memcpy(out, data, 4 * count)
    else:
        for i in range(count):
            out[i] = (<const float *>(data + i * stride))[0]
    cursor.data += count * stride
    cursor.count -= count
    return count

# Declarations of the SIMD helpers in include/simd.h.

from libc.stdint cimport int16_t, uint8_t

cdef extern from "simd.h" nogil:
    enum: LANES
    ctypedef float vf  # A vector of LANES floats. Cython only needs to know that it has + - * /.
    vf vload(const float *)
    void vstore(float *, vf)
    vf vset(float)
    ctypedef double vd  # A vector of LANES / 2 doubles.
    vd vdouble(double)
    void widen_floats(const float *, vd *)
    void widen_int16s(const int16_t *, vd *)
    void widen_int24s(const uint8_t *, float *)
    double vlane(vd, int)
    vf vmax(vf, vf)
    vf vmin(vf, vf)
    vf vexponent(vf)
    vf vmantissa(vf)
    void vgather4(const float *, Py_ssize_t, vf *)
    void vscatter4(float *, Py_ssize_t, vf *)
    void prefetch "__builtin_prefetch"(const void *)  # Harmless past the end of an array.
    float sum8(const float *)
    float max8(const float *)

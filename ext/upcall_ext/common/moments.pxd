# The moment accumulator of both feature sets: mergeable central sums (Pebay 2008).

from libc.math cimport sqrt
from libc.stdint cimport int16_t

from upcall_ext.common.simd cimport LANES, prefetch, vd, vdouble, vlane, widen_floats, widen_int16s

ctypedef fused sample_t:
    int16_t
    float
    double

cdef struct CentralSums:
    double count, mean, m2, m3, m4

cdef struct Moments:
    double mean, std, skewness, kurtosis


cdef inline CentralSums make_empty_sums() noexcept nogil:
    return CentralSums(0, 0, 0, 0, 0)


cdef inline CentralSums centre_sums(
    double count, double pivot, double s1, double s2, double s3, double s4
) noexcept nogil:
    """Return central sums, given the sums of powers of (value - pivot)."""
    cdef double d = s1 / count
    return CentralSums(
        count,
        pivot + d,
        s2 - d * s1,
        s3 - d * (3 * s2 - 2 * d * s1),
        s4 - d * (4 * s3 - d * (6 * s2 - 3 * d * s1)),
    )


cdef inline void widen_samples(const sample_t *samples, vd *wide) noexcept nogil:
    cdef int k
    if sample_t is float:
        widen_floats(samples, wide)
    elif sample_t is int16_t:
        widen_int16s(samples, wide)
    else:
        for k in range(16 // LANES):
            wide[k] = (<const vd *>samples)[k]


cdef inline CentralSums accumulate_sums(const sample_t *values, Py_ssize_t count) noexcept nogil:
    """Sum in one pass. Powers are taken about the first value, to keep precision."""
    if count == 0:
        return make_empty_sums()
    # Eight sums of each power, whatever the vector width.
    cdef vd s1[4]
    cdef vd s2[4]
    cdef vd s3[4]
    cdef vd s4[4]
    cdef vd wide[4]
    cdef vd x, x2
    cdef double d, square, pivot = values[0], t1 = 0, t2 = 0, t3 = 0, t4 = 0
    cdef Py_ssize_t block, k, lane, width = LANES // 2
    for k in range(8 // width):
        s1[k] = s2[k] = s3[k] = s4[k] = vdouble(0)
    for block in range(count // 8):
        prefetch(values + 8 * block + 512)
        widen_samples(values + 8 * block, wide)
        for k in range(8 // width):
            x = wide[k] - vdouble(pivot)
            x2 = x * x
            s1[k], s2[k], s3[k], s4[k] = s1[k] + x, s2[k] + x2, s3[k] + x2 * x, s4[k] + x2 * x2
    for k in range(count - count % 8, count):
        d = values[k] - pivot
        square = d * d
        t1, t2, t3, t4 = t1 + d, t2 + square, t3 + square * d, t4 + square * square
    for k in range(8 // width):
        for lane in range(width):
            t1, t2 = t1 + vlane(s1[k], lane), t2 + vlane(s2[k], lane)
            t3, t4 = t3 + vlane(s3[k], lane), t4 + vlane(s4[k], lane)
    return centre_sums(count, pivot, t1, t2, t3, t4)


cdef inline CentralSums merge_sums(CentralSums a, CentralSums b) noexcept nogil:
    if a.count == 0 or b.count == 0:
        return b if a.count == 0 else a
    cdef double count = a.count + b.count, d = b.mean - a.mean
    cdef double p = a.count / count, q = b.count / count, spread = d * d * a.count * q
    return CentralSums(
        count,
        a.mean + d * q,
        a.m2 + b.m2 + spread,
        a.m3 + b.m3 + spread * d * (p - q) + 3 * d * (p * b.m2 - q * a.m2),
        a.m4 + b.m4 + spread * d * d * (p * p - p * q + q * q)
        + 6 * d * d * (p * p * b.m2 + q * q * a.m2) + 4 * d * (p * b.m3 - q * a.m3),
    )


cdef inline Moments compute_moments(CentralSums sums) noexcept nogil:
    """The deviation divides by N - 1, the others by N. A constant has no skew or kurtosis."""
    if sums.m2 <= 0 or sums.count <= 1:
        return Moments(sums.mean, 0, 0, 0)
    cdef double variance = sums.m2 / (sums.count - 1), std = sqrt(variance)
    cdef double scale = 1 / (sums.count * variance * variance)
    return Moments(sums.mean, std, sums.m3 * std * scale, sums.m4 * scale - 3)

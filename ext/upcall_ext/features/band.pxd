# The moments of brightness in each frequency band.

from libc.stdint cimport int64_t

from upcall_ext.common.moments cimport accumulate_sums, centre_sums
from upcall_ext.common.simd cimport LANES, sum8, vf, vload, vset, vstore
from upcall_ext.features.feature_row cimport FeatureRow, append_moments
from upcall_ext.features.gate cimport BAND_COUNT
from upcall_ext.spectrogram.stft cimport BIN_COUNT
from upcall_ext.spectrogram.whitening cimport (
    NOISE_BRIGHTNESS, WINDOW_RADIUS, Spectrogram, get_brightness,
)


cdef inline void append_band_features(
    FeatureRow *row, const Spectrogram *spectrogram, int64_t centre_column
) noexcept nogil:
    """Append the four moments of each band's cells, and of the level that all bands share."""
    cdef float s1[BIN_COUNT]
    cdef float s2[BIN_COUNT]
    cdef float s3[BIN_COUNT]
    cdef float s4[BIN_COUNT]
    cdef float broadband[2 * WINDOW_RADIUS]
    cdef vf x, square, t1, t2, t3, t4
    cdef int b, c
    for b in range(BIN_COUNT // LANES):
        t1 = t2 = t3 = t4 = vset(0)
        for c in range(-14, 15, 2):  # Neighbouring columns overlap too much to add anything.
            x = (
                vload(get_brightness(spectrogram,
                centre_column + c) + LANES * b) - vset(NOISE_BRIGHTNESS)
            )
            square = x * x
            t1, t2, t3, t4 = t1 + x, t2 + square, t3 + square * x, t4 + square * square
        vstore(s1 + LANES * b, t1)
        vstore(s2 + LANES * b, t2)
        vstore(s3 + LANES * b, t3)
        vstore(s4 + LANES * b, t4)
    for b in range(BAND_COUNT):
        append_moments(row, "band", b, centre_sums(
            8 * 15, NOISE_BRIGHTNESS, sum8(s1 + 8 * b), sum8(s2 + 8 * b), sum8(s3 + 8 * b),
            sum8(s4 + 8 * b)
        ))
    for c in range(2 * WINDOW_RADIUS):
        broadband[c] = spectrogram.broadband[(centre_column + c - WINDOW_RADIUS) & spectrogram.mask]
    append_moments(row, "broadband", -1, accumulate_sums(&broadband[0], 2 * WINDOW_RADIUS))

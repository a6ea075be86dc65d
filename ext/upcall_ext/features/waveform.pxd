# The paper's features: four moments of the waveform in a frame of two window steps.

from libc.stdint cimport int64_t

from upcall_ext.common.moments cimport CentralSums, make_empty_sums, merge_sums
from upcall_ext.features.feature_row cimport FeatureRow, append_moments
from upcall_ext.spectrogram.whitening cimport Spectrogram


cdef inline void append_waveform_features(
    FeatureRow *row, const Spectrogram *spectrogram, int64_t window, int step
) noexcept nogil:
    cdef CentralSums sums = make_empty_sums()
    cdef int64_t column
    for column in range((window - 1) * step, (window + 1) * step):
        sums = merge_sums(sums, spectrogram.waveform_sums[column & spectrogram.mask])
    append_moments(row, "waveform", -1, sums)

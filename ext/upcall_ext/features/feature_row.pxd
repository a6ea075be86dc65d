# A feature row that can also record each feature's metadata, declared beside its value.

from upcall_ext.common.moments cimport CentralSums, Moments, compute_moments

cdef struct FeatureInfo:
    const char *family
    const char *statistic
    int index  # -1 for a statistic with no index.
    int direction  # The monotone constraint on the margin: -1, 1, or 0 for none.

cdef struct FeatureRow:
    float *values
    FeatureInfo *info  # NULL except when listing the features.
    const char *family
    int count


cdef inline void append_monotone_feature(
    FeatureRow *row, const char *statistic, int index, int direction, float value
) noexcept nogil:
    row.values[row.count] = value
    if row.info:
        row.info[row.count] = FeatureInfo(row.family, statistic, index, direction)
    row.count += 1


cdef inline void append_indexed_feature(
    FeatureRow *row, const char *statistic, int index, float value
) noexcept nogil:
    append_monotone_feature(row, statistic, index, 0, value)


cdef inline void append_feature(FeatureRow *row, const char *statistic, float value) noexcept nogil:
    append_indexed_feature(row, statistic, -1, value)


cdef inline void append_moments(
    FeatureRow *row, const char *family, int index, CentralSums sums
) noexcept nogil:
    cdef Moments moments = compute_moments(sums)
    row.family = family
    append_indexed_feature(row, "mean", index, moments.mean)
    append_indexed_feature(row, "std", index, moments.std)
    append_indexed_feature(row, "skewness", index, moments.skewness)
    append_indexed_feature(row, "kurtosis", index, moments.kurtosis)

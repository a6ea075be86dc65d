# Context features that measure whether a candidate's shape repeats, and at a regular interval.

from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int64_t

from upcall_ext.common.arrays cimport fill_array
from upcall_ext.common.simd cimport LANES, sum8, vf, vload, vset, vstore
from upcall_ext.context.history cimport (
    HISTORY_BUFFER_LENGTH, SUMMARY_BIN_COUNT, History, WindowSummary, get_summary,
)
from upcall_ext.features.feature_row cimport FeatureRow, append_feature, append_indexed_feature

cdef enum:
    PATCH_RADIUS = 3  # Windows.
    PHRASE_WINDOWS = 32  # The windows before a candidate's patch that count as its phrase.
    MIN_LAG = 2 * PATCH_RADIUS
    MATCH_COUNT = 3
    MARGIN_FLOOR = -6


cdef inline float compute_similarity(
    const History *history, int64_t first, int count, int lag
) noexcept nogil:
    """Return the cosine similarity of `count` windows from `first` with those `lag` earlier."""
    cdef const WindowSummary *later
    cdef const WindowSummary *earlier
    cdef vf totals[SUMMARY_BIN_COUNT]
    cdef float sums[8]
    cdef float later_power = 8, earlier_power = 8  # Keeps patches of noise from matching.
    cdef int d, k
    for k in range(SUMMARY_BIN_COUNT // LANES):
        totals[k] = vset(0)
    for d in range(count):
        later, earlier = get_summary(history, first + d), get_summary(history, first + d - lag)
        later_power += later.spectrum_power
        earlier_power += earlier.spectrum_power
        for k in range(SUMMARY_BIN_COUNT // LANES):
            totals[k] += vload(later.spectrum + LANES * k) * vload(earlier.spectrum + LANES * k)
    for k in range(8 // LANES):
        vstore(sums + LANES * k, totals[k] + totals[k + 8 // LANES] + totals[k + 16 // LANES])
    return sum8(sums) / sqrtf(later_power * earlier_power)


cdef inline float find_max_near(const float *values, int lag, int radius) noexcept nogil:
    cdef float best = values[lag]
    cdef int d
    for d in range(1, radius + 1):
        best = max(values[lag - d], values[lag + d], best)
    return best


cdef inline void append_interval_features(
    FeatureRow *row, const char *family, const float *values, int max_lag
) noexcept nogil:
    """Find the period at which `values`, indexed by lag, are high at one and at two periods."""
    cdef float value, best = -INFINITY
    cdef int lag, period = MIN_LAG
    for lag in range(MIN_LAG, max_lag // 2 + 1):
        if values[lag] > best:
            value = min(values[lag], find_max_near(values, 2 * lag, 1 + lag // 24))
            if value > best:
                best, period = value, lag
    row.family = family
    append_feature(row, "regularity", best)
    append_feature(row, "period", period)


cdef inline void append_repetition_features(
    FeatureRow *row, const History *history, int64_t window
) noexcept nogil:
    cdef float similarities[HISTORY_BUFFER_LENGTH]  # By lag, as are the margins.
    cdef float margins[HISTORY_BUFFER_LENGTH]
    cdef const WindowSummary *other
    cdef float best, phrase = 0
    cdef int lag, best_lag, rank, max_lag = history.lookback
    fill_array(similarities, max_lag + 32, 0)
    fill_array(margins, max_lag + 32, MARGIN_FLOOR)
    for lag in range(MIN_LAG, max_lag + 1):
        other = get_summary(history, window - lag)
        if other.is_valid:
            margins[lag] = max(other.margin, <float>MARGIN_FLOOR)
            similarities[lag] = compute_similarity(
                history, window - PATCH_RADIUS, 2 * PATCH_RADIUS + 1, lag
            )
    append_interval_features(row, "margin_interval", margins, max_lag)
    append_interval_features(row, "patch_interval", similarities, max_lag)
    row.family = "repetition"
    for rank in range(MATCH_COUNT):
        best_lag, best = MIN_LAG, 0
        for lag in range(MIN_LAG, max_lag + 1):
            if similarities[lag] > best:
                best_lag, best = lag, similarities[lag]
        append_indexed_feature(row, "similarity", rank, similarities[best_lag])
        append_indexed_feature(row, "margin", rank, find_max_near(margins, best_lag, 2))
        if rank == 0:
            append_feature(row, "lag", best_lag)
        phrase = max(phrase, compute_similarity(
            history, window - PATCH_RADIUS - 1 - PHRASE_WINDOWS, PHRASE_WINDOWS, best_lag
        ))
        fill_array(similarities + best_lag - PATCH_RADIUS, 2 * PATCH_RADIUS + 1, 0)
    append_feature(row, "phrase", phrase)

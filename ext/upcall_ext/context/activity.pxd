# Context features that count other sounds and other candidates.

from libc.math cimport NAN
from libc.stdint cimport int64_t

from upcall_ext.context.history cimport SUMMARY_BIN_COUNT, History, WindowSummary, get_summary
from upcall_ext.features.feature_row cimport FeatureRow, append_feature, append_indexed_feature

cdef enum:
    FAINT_RIDGE = 20  # Ridge strengths. Noise seldom reaches the first.
    LOUD_RIDGE = 50
    WEAK_MARGIN = -3  # Lower peaks are not counted as candidates.
    CONFIDENT_MARGIN = 1


cdef inline void append_activity_features(
    FeatureRow *row, const History *history, int64_t window
) noexcept nogil:
    """Append the fractions of windows that hold a sound other than a call, over three spans."""
    cdef const WindowSummary *other
    cdef int span, d, first = -history.lookahead, last
    cdef int count = 0, faint_count = 0, loud_count = 0, outside_count = 0
    cdef float ridge
    row.family = "activity"
    for span in range(3):
        last = history.lookback >> (2 - span if span else 3)  # An eighth, a half, and all.
        for d in range(first, last + 1):
            other = get_summary(history, window - d)
            if other.is_valid and not other.is_on_call and abs(d) > history.call_radius:
                ridge = max(other.call_ridge, other.other_ridge)
                count += 1
                faint_count += ridge > <float>FAINT_RIDGE
                loud_count += ridge > <float>LOUD_RIDGE
                outside_count += other.other_ridge > <float>FAINT_RIDGE
        first = last + 1
        append_indexed_feature(row, "faint", span, faint_count / <float>(count + 8))
        append_indexed_feature(row, "loud", span, loud_count / <float>(count + 8))
        append_indexed_feature(row, "outside", span, outside_count / <float>(count + 8))


cdef inline void append_candidate_features(
    FeatureRow *row, const History *history, int64_t window, int history_count
) noexcept nogil:
    """Compare the candidate with the earlier peaks of the margin."""
    cdef const WindowSummary *current = get_summary(history, window)
    cdef const WindowSummary *other
    cdef const WindowSummary *previous = NULL
    cdef int d, weak_count = 0, confident_count = 0, previous_lag = 0
    cdef float best_margin = WEAK_MARGIN, ridge_total = 0, max_ridge = 0
    for d in range(history.lookback, 0, -1):
        other = get_summary(history, window - d)
        if other.is_peak and other.margin > <float>WEAK_MARGIN:
            best_margin = max(other.margin, best_margin)
            weak_count += other.margin < 0
            if other.margin > <float>CONFIDENT_MARGIN:
                confident_count += 1
                ridge_total += other.call_ridge
                max_ridge = max(other.call_ridge, max_ridge)
                previous, previous_lag = other, d
    cdef float ridge = max(current.call_ridge, <float>0) + 10
    row.family = "candidate"
    append_feature(row, "margin", current.margin)
    append_feature(row, "ridge", current.call_ridge)
    row.family = "history"
    append_feature(row, "windows", history_count)
    append_feature(row, "weak_rate", weak_count / <float>(history_count + 32))
    append_feature(row, "confident_rate", confident_count / <float>(history_count + 32))
    append_feature(row, "best_margin", best_margin)
    append_feature(row, "max_ridge_ratio", ridge / (max_ridge + 10) if previous else NAN)
    append_feature(
        row, "mean_ridge_ratio", ridge / (ridge_total / confident_count + 10) if previous else NAN
    )
    append_feature(row, "previous_lag", previous_lag if previous else history.lookback)
    append_feature(
        row, "previous_energy_lead", current.call_energy - previous.call_energy if previous else NAN
    )


cdef inline void append_tonal_features(
    FeatureRow *row, const History *history, int64_t window, int history_count
) noexcept nogil:
    """Whitening turns a ship's wavering tonal into short tones. Unlike calls, it never pauses."""
    cdef const float *spectrum = get_summary(history, window).spectrum
    cdef const WindowSummary *other
    cdef int b, d, peak_bin = 0, count = 0
    for b in range(SUMMARY_BIN_COUNT):
        peak_bin = b if spectrum[b] > spectrum[peak_bin] else peak_bin
    cdef int mask = 7 << peak_bin >> 1
    for d in range(1, history.lookback + 1):
        other = get_summary(history, window - d)
        count += other.is_valid and other.tonal_mask & mask != 0
    row.family = "tonal"
    append_feature(row, "fraction", count / <float>max(history_count, 1))

# A summary of each recent window, from which the context features are computed.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from upcall_ext.features.gate cimport (
    BAND_COUNT, FeatureState, GateFeatures, get_gate_features, sum_central_columns,
)
from upcall_ext.spectrogram.stft cimport BIN_COUNT
from upcall_ext.spectrogram.whitening cimport (
    STEPS_PER_DB, Spectrogram, get_levels, is_column_valid,
)

cdef enum:
    HISTORY_BUFFER_LENGTH = 1024  # Windows. A power of two above all that a candidate reads.
    SUMMARY_BIN_COUNT = BIN_COUNT // 2
    TONAL_DB = 4  # Above the mean of the bins 3 away.
    MIN_HISTORY_WINDOWS = 24  # With fewer valid windows before it, a candidate is not rescored.

cdef extern from * nogil:
    """
    #define BITS(b) 1 << b, 1 << b, 2 << b, 2 << b, 4 << b, 4 << b, 8 << b, 8 << b
    static const int SUMMARY_BIT[] = {BITS(0), BITS(4), BITS(8), BITS(12), BITS(16), BITS(20)};
    """
    const int *SUMMARY_BIT  # By bin. A table lets the compiler vectorise what a shift would not.

cdef struct WindowSummary:
    float spectrum[SUMMARY_BIN_COUNT]  # Brightness above the noise.
    float spectrum_power  # Its sum of squares.
    float margin  # Smoothed.
    float call_ridge, other_ridge  # The strongest paths inside and outside the calls' band.
    float call_energy
    int tonal_mask  # Bit b is set if, before whitening, summary bin b is a spectral peak.
    bint is_valid, is_peak
    bint is_on_call  # Whether a confident peak is near.

cdef struct History:
    WindowSummary windows[HISTORY_BUFFER_LENGTH]
    int lookback, lookahead  # Windows on each side of a candidate.
    int call_radius  # Windows from the centre of the longest call to its end.


cdef inline WindowSummary *get_summary(const History *history, int64_t window) noexcept nogil:
    return <WindowSummary *>&history.windows[window & (HISTORY_BUFFER_LENGTH - 1)]


cdef inline void reset_history(History *history) noexcept nogil:
    memset(history.windows, 0, sizeof(history.windows))


cdef inline int find_tonals(const Spectrogram *spectrogram, int64_t centre_column) noexcept nogil:
    cdef int32_t sums[BIN_COUNT + 6]  # With three bins of padding on each side.
    cdef const int32_t *levels[5]
    cdef int b, c, mask = 0
    for c in range(5):
        levels[c] = get_levels(spectrogram, centre_column + 2 * c - 4)
    for b in range(BIN_COUNT):
        sums[3 + b] = levels[0][b] + levels[1][b] + levels[2][b] + levels[3][b] + levels[4][b]
    for b in range(3):
        sums[b], sums[BIN_COUNT + 3 + b] = sums[6 + b], sums[BIN_COUNT - 3 + b]
    for b in range(BIN_COUNT):
        mask |= SUMMARY_BIT[b] & -<int>(
            2 * sums[3 + b] - sums[b] - sums[6 + b] > 2 * 5 * TONAL_DB * STEPS_PER_DB
        )
    return mask


cdef inline void append_summary(
    History *history, const FeatureState *state, const Spectrogram *spectrogram, int64_t window
) noexcept nogil:
    """Summarize `window`, except for its margin, which is known one window later."""
    cdef WindowSummary *summary = get_summary(history, window)
    cdef const GateFeatures *gate = get_gate_features(state, window)
    cdef float sums[BIN_COUNT]
    cdef float level, power = 0, other_ridge = 0
    cdef int b
    sum_central_columns(sums, spectrogram, window * state.step)
    for b in range(SUMMARY_BIN_COUNT):  # Noise seldom exceeds a mean brightness of 2.5.
        level = (sums[2 * b] + sums[2 * b + 1]) * <float>0.1 - <float>2.5
        summary.spectrum[b] = max(level, <float>0)
    for b in range(SUMMARY_BIN_COUNT):
        power += summary.spectrum[b] * summary.spectrum[b]
    for b in range(BAND_COUNT):
        if not state.low // 8 <= b <= state.high // 8:
            other_ridge = max(gate.ridge[b], other_ridge)
    summary.spectrum_power, summary.call_energy = power, gate.call_energy
    summary.call_ridge, summary.other_ridge = gate.best, other_ridge
    summary.is_valid = is_column_valid(spectrogram, window * state.step)
    summary.tonal_mask = find_tonals(spectrogram, window * state.step)
    summary.is_peak = False
    get_summary(history, window + history.call_radius).is_on_call = False


cdef inline void mark_peak(History *history, int64_t window) noexcept nogil:
    cdef int d
    get_summary(history, window).is_peak = True
    if get_summary(history, window).margin > 0:
        for d in range(-history.call_radius, history.call_radius + 1):
            get_summary(history, window + d).is_on_call = True


cdef inline int count_history_windows(const History *history, int64_t window) noexcept nogil:
    cdef int d, count = 0
    for d in range(1, history.lookback + 1):
        count += get_summary(history, window - d).is_valid
    return count

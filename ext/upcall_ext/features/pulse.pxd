# Pulse train features, from the modulation spectrum of band envelopes.
#
# Each window stores its contribution to the envelopes' autocorrelation. Contributions add, so the
# modulation spectrum of any run of windows is the cosine transform of their sum.

from libc.math cimport INFINITY, M_PI, cos, sqrtf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from upcall_ext.common.arrays cimport fill_array
from upcall_ext.common.simd cimport LANES, sum8, vf, vload, vset, vstore
from upcall_ext.features.feature_row cimport (
    FeatureRow, append_feature, append_indexed_feature, append_monotone_feature,
)
from upcall_ext.features.gate cimport (
    BAND_COUNT, GATE_BUFFER_LENGTH, LOOKAHEAD_WINDOWS, LOOKBACK_WINDOWS, FeatureState,
    get_gate_features,
)
from upcall_ext.spectrogram.whitening cimport (
    STEPS_PER_DB, Spectrogram, get_brightness, get_levels, is_column_valid,
)

cdef enum:
    LAG_COUNT = 64  # Columns. Rate r of the modulation spectrum is r / 128 cycles per column.
    MAX_STEP = 20
    ENVELOPE_COUNT = BAND_COUNT  # Each pair of adjacent bands, and last the calls' band.
    MIN_RATE = 5
    MAX_RATE = 28

cdef struct PulseWindow:
    float autocorrelation[ENVELOPE_COUNT][LAG_COUNT]
    float level_db[BAND_COUNT]  # Before whitening, which a long train would affect.
    float third_moment, peak  # Of the envelope of the calls' band.
    bint is_valid

cdef struct PulseState:
    PulseWindow windows[GATE_BUFFER_LENGTH]
    float transform[LAG_COUNT][LAG_COUNT]  # By lag and rate, with a Hann taper.
    float power  # Of the window whose gate features were last appended.

cdef struct Modulation:
    float power  # At the best rate and its harmonics, above the spectrum's floor.
    float ratio  # The same, relative to the floor.
    int rate


cdef inline void init_pulse_state(PulseState *pulses) noexcept:
    """Coefficients are rounded to 12 bits, because libm's last bits differ between processors."""
    cdef int lag, rate
    cdef double weight
    for lag in range(LAG_COUNT):
        for rate in range(LAG_COUNT):
            weight = (1 + cos(M_PI * lag / LAG_COUNT)) * cos(M_PI * lag * rate / LAG_COUNT)
            pulses.transform[lag][rate] = <int>((weight if lag else 1) * 4096 + 8192.5) / 4096.0 - 2


cdef inline void reset_pulse_state(PulseState *pulses) noexcept nogil:
    memset(pulses.windows, 0, sizeof(pulses.windows))


cdef inline PulseWindow *get_pulse_window(const PulseState *pulses, int64_t window) noexcept nogil:
    return <PulseWindow *>&pulses.windows[window & (GATE_BUFFER_LENGTH - 1)]


cdef inline void measure_band_levels(
    PulseWindow *result, const Spectrogram *spectrogram, int64_t last_column, int step
) noexcept nogil:
    cdef int32_t sums[BAND_COUNT]
    cdef const int32_t *levels
    cdef int c, b, k, valid_count = 0
    memset(sums, 0, sizeof(sums))
    for c in range(step):
        levels = get_levels(spectrogram, last_column - c)
        valid_count += is_column_valid(spectrogram, last_column - c)
        for b in range(BAND_COUNT):
            for k in range(8):
                sums[b] += levels[8 * b + k]
    result.is_valid = valid_count == step
    for b in range(BAND_COUNT):
        result.level_db[b] = sums[b] / <float>(8 * step * STEPS_PER_DB)


cdef inline void compute_pulse_window(
    PulseState *pulses, const FeatureState *state, const Spectrogram *spectrogram, int64_t window
) noexcept nogil:
    cdef PulseWindow *result = get_pulse_window(pulses, window)
    cdef float envelopes[ENVELOPE_COUNT][MAX_STEP + LAG_COUNT]  # The newest column first.
    cdef float bands[BAND_COUNT]
    cdef vf totals[LAG_COUNT]
    cdef float *envelope
    cdef const float *cells
    cdef float total, third_moment = 0, peak = 0
    cdef int c, b, k, step = state.step, column_count = step + LAG_COUNT
    cdef int64_t last_column = window * step + step // 2
    for c in range(column_count):
        cells, total = get_brightness(spectrogram, last_column - c), 0
        for b in range(BAND_COUNT):
            bands[b] = sum8(cells + 8 * b)
        for b in range(BAND_COUNT - 1):
            envelopes[b][c] = (bands[b] + bands[b + 1]) * <float>(1.0 / 16)
        for b in range(state.low // 8, state.high // 8 + 1):
            total += bands[b]
        envelopes[ENVELOPE_COUNT - 1][c] = total / (8 * (state.high // 8 - state.low // 8 + 1))
    for b in range(ENVELOPE_COUNT):
        envelope, total = envelopes[b], 0
        for k in range(LAG_COUNT // 8):
            total += sum8(envelope + 8 * k)
        total *= <float>(1.0 / LAG_COUNT)
        for c in range(column_count):
            envelope[c] -= total
        for k in range(LAG_COUNT // LANES):
            totals[k] = vset(0)
        for c in range(step):
            for k in range(LAG_COUNT // LANES):
                totals[k] = totals[k] + vset(envelope[c]) * vload(envelope + c + LANES * k)
        for k in range(LAG_COUNT // LANES):
            vstore(result.autocorrelation[b] + LANES * k, totals[k] * vset(<float>1 / step))
    for c in range(step):
        third_moment += envelope[c] * envelope[c] * envelope[c]
        peak = max(envelope[c], peak)
    result.third_moment, result.peak = third_moment / step, peak
    measure_band_levels(result, spectrogram, last_column, step)


cdef inline Modulation measure_modulation(
    const PulseState *pulses, int envelope, int64_t first, int count, int min_rate, int max_rate
) noexcept nogil:
    """Find the strongest modulation of one envelope in `count` windows from `first`."""
    cdef float autocorrelation[LAG_COUNT]
    cdef float spectrum[LAG_COUNT]
    cdef vf totals[LAG_COUNT]
    cdef const float *terms
    cdef Modulation best = Modulation(-INFINITY, 0, min_rate)
    cdef float power, floor
    cdef int d, k, rate
    fill_array(autocorrelation, LAG_COUNT, 0)
    for d in range(count):
        terms = get_pulse_window(pulses, first + d).autocorrelation[envelope]
        for k in range(LAG_COUNT):
            autocorrelation[k] += terms[k]
    for k in range(LAG_COUNT // LANES):
        totals[k] = vset(0)
    for d in range(LAG_COUNT):
        for k in range(LAG_COUNT // LANES):
            totals[k] = totals[k] + vset(autocorrelation[d]) * vload(pulses.transform[d] + LANES * k)
    for k in range(LAG_COUNT // LANES):
        vstore(spectrum + LANES * k, totals[k] * vset(<float>1 / count))
    for rate in range(min_rate, max_rate + 1):
        floor = (
            max(spectrum[rate - 3], spectrum[rate + 3])
            + (spectrum[2 * rate - 3] + spectrum[2 * rate + 3]) / 4
        )
        power = spectrum[rate] + spectrum[2 * rate] / 2 - floor
        if 3 * rate + 3 < LAG_COUNT:  # Slow pulses put much of their power in higher harmonics.
            power += (spectrum[3 * rate] - (spectrum[3 * rate - 3] + spectrum[3 * rate + 3]) / 2) / 2
        if power > best.power:
            best.power, best.rate = power, rate
    best.ratio = best.power / (autocorrelation[0] / count + <float>0.01)
    return best


cdef inline Modulation measure_centred_modulation(
    const PulseState *pulses, int envelope, int64_t window, int radius
) noexcept nogil:
    # A contribution pairs its window's columns with earlier ones, hence the shift by one window.
    return measure_modulation(
        pulses, envelope, window + 1 - radius, 2 * radius + 1, MIN_RATE, MAX_RATE
    )


cdef inline void append_pulse_gate_features(
    FeatureRow *row, PulseState *pulses, int64_t window
) noexcept nogil:
    cdef Modulation modulation
    cdef int span
    row.family = "pulse"
    for span in range(2):
        modulation = measure_centred_modulation(pulses, ENVELOPE_COUNT - 1, window, 2 + 4 * span)
        append_monotone_feature(row, "power", span, 1, modulation.power)
        append_monotone_feature(row, "ratio", span, 1, modulation.ratio)
        append_indexed_feature(row, "rate", span, modulation.rate)
        if span == 0:
            pulses.power = max(modulation.power, <float>0)


cdef inline float compute_mean_level(
    const PulseState *pulses, int band, int64_t first, int count, float default
) noexcept nogil:
    cdef const PulseWindow *other
    cdef float total = 0
    cdef int d, valid_count = 0
    for d in range(count):
        other = get_pulse_window(pulses, first + d)
        total += other.level_db[band] if other.is_valid else 0
        valid_count += other.is_valid
    return total / valid_count if 2 * valid_count > count else default


cdef inline void append_level_features(
    FeatureRow *row, const PulseState *pulses, int64_t window
) noexcept nogil:
    """Append each band's level over that of its quietest eight windows, and its tilt."""
    cdef float excess[BAND_COUNT]
    cdef float level, floor
    cdef int b, block
    row.family = "level"
    for b in range(BAND_COUNT):
        floor = level = compute_mean_level(pulses, b, window - 2, 5, 0)
        for block in range(-LOOKBACK_WINDOWS // 8, LOOKAHEAD_WINDOWS // 8):
            floor = min(compute_mean_level(pulses, b, window + 1 + 8 * block, 8, level), floor)
        excess[b] = level - floor
        append_indexed_feature(row, "excess", b, excess[b])
    for b in range(1, BAND_COUNT - 1):
        append_indexed_feature(row, "contrast", b, excess[b] - (excess[0] + excess[5]) / 2)


cdef inline void append_pulse_features(
    FeatureRow *row, const PulseState *pulses, const FeatureState *state, int64_t window
) noexcept nogil:
    cdef Modulation best = Modulation(-INFINITY, 0, MIN_RATE), modulation
    cdef const PulseWindow *other
    cdef int b, d, best_envelope = 0, low_rate, high_rate
    cdef float variance = 0.01, third_moment = 0, ridge = 0, min_peak = INFINITY, max_peak = 0
    row.family = "band_pulse"
    for b in range(ENVELOPE_COUNT - 1):
        modulation = measure_centred_modulation(pulses, b, window, 3)
        append_monotone_feature(row, "power", b, 1, modulation.power)
        append_monotone_feature(row, "ratio", b, 1, modulation.ratio)
        if modulation.power > best.power:
            best, best_envelope = modulation, b
    row.family = "train"
    append_monotone_feature(row, "power", -1, 1, best.power)
    append_monotone_feature(row, "ratio", -1, 1, best.ratio)
    append_feature(row, "rate", best.rate)
    append_feature(row, "band", best_envelope)
    low_rate, high_rate = max(best.rate - 1, <int>MIN_RATE), min(best.rate + 1, <int>MAX_RATE)
    for d in range(5):  # Five runs of three windows, at the same rate.
        append_monotone_feature(row, "section_power", d, 1, measure_modulation(
            pulses, best_envelope, window + 3 * d - 6, 3, low_rate, high_rate
        ).power)
    # Machinery keeps its rate for longer than a train lasts.
    append_feature(row, "persistence", measure_modulation(
        pulses, best_envelope, window - LOOKBACK_WINDOWS, 16, low_rate, high_rate
    ).power / (max(best.power, <float>0) + <float>0.5))
    for d in range(-2, 3):
        other = get_pulse_window(pulses, window + d)
        variance += other.autocorrelation[ENVELOPE_COUNT - 1][0] / 5
        third_moment += other.third_moment / 5
        min_peak, max_peak = min(other.peak, min_peak), max(other.peak, max_peak)
        ridge += get_gate_features(state, window + d).best / 5
    append_feature(row, "variance", variance)
    append_feature(row, "skewness", third_moment / (variance * sqrtf(variance)))
    append_feature(row, "min_peak", min_peak)
    append_feature(row, "max_peak", max_peak)
    append_feature(row, "ridge", ridge)
    append_level_features(row, pulses, window)

# The shape statistics of one ridge.

from libc.math cimport NAN, sqrt
from libc.stdint cimport int64_t

from upcall_ext.common.arrays cimport fill_array
from upcall_ext.common.moments cimport CentralSums, Moments, centre_sums, compute_moments
from upcall_ext.common.simd cimport LANES, sum8, vload, vstore
from upcall_ext.features.feature_row cimport FeatureRow, append_feature, append_indexed_feature
from upcall_ext.features.ridge_search cimport Ridge
from upcall_ext.spectrogram.stft cimport BIN_COUNT
from upcall_ext.spectrogram.whitening cimport PADDING, WINDOW_RADIUS, Spectrogram, get_brightness

cdef struct Contour:  # Brightness-weighted moments of a ridge in time (t) and frequency (f).
    Moments time, pitch
    float slope, bend, scatter


cdef inline Contour fit_contour(const Ridge *ridge, const float *brightness) noexcept nogil:
    """Compute the moments and the least-squares parabola of the ridge, in orthogonal terms."""
    cdef const int *bins = &ridge.bins[WINDOW_RADIUS]
    cdef double w, t, f, n = 0, t1 = 0, t2 = 0, t3 = 0, t4 = 0
    cdef double f1 = 0, f2 = 0, f3 = 0, f4 = 0, tf = 0, ttf = 0
    cdef int c
    for c in range(ridge.first, ridge.last + 1):
        w, t, f = brightness[c] + 0.5, c, bins[c] - bins[0]
        n += w
        t1, t2, t3, t4 = t1 + w * t, t2 + w * t * t, t3 + w * t * t * t, t4 + w * t * t * t * t
        f1, f2, f3, f4 = f1 + w * f, f2 + w * f * f, f3 + w * f * f * f, f4 + w * f * f * f * f
        tf, ttf = tf + w * t * f, ttf + w * t * t * f
    cdef CentralSums time = centre_sums(n, 0, t1, t2, t3, t4)
    cdef CentralSums pitch = centre_sums(n, bins[0], f1, f2, f3, f4)
    cdef double covariance = tf - time.mean * f1, time_variance = time.m2 + 1e-3
    cdef double slope = covariance / time_variance
    cdef double quadratic_term = ttf - 2 * time.mean * covariance - t2 * f1 / n - slope * time.m3
    cdef double bend = (
        quadratic_term / (time.m4 - time.m2 * time.m2 / n - time.m3 * time.m3 / time_variance + 1)
    )
    cdef double residual = pitch.m2 - slope * covariance - bend * quadratic_term
    cdef Contour contour
    contour.time, contour.pitch = compute_moments(time), compute_moments(pitch)
    contour.slope, contour.bend, contour.scatter = slope, bend, sqrt(max(residual, 0) / n)
    return contour


cdef inline float measure_harmonic_level(
    const Spectrogram *spectrogram, int64_t centre_column, const Ridge *ridge, float ratio,
    float bin_offset
) noexcept nogil:
    """Mean brightness at a multiple of the ridge's frequency. NaN if that is out of the band."""
    cdef int c, b, count = 0
    cdef float total = 0, offset = bin_offset * (ratio - 1) + <float>PADDING
    cdef const float *cells
    for c in range(ridge.first, ridge.last + 1):
        b = <int>(ridge.bins[WINDOW_RADIUS + c] * ratio + offset) - PADDING
        if 0 <= b < BIN_COUNT:
            cells = get_brightness(spectrogram, centre_column + c)
            total += max(cells[b], cells[b + 1])
            count += 1
    return total / count if count > 2 else NAN


cdef inline float measure_level_past_end(
    const Spectrogram *spectrogram, int64_t column, int direction, int b
) noexcept nogil:
    """Mean of the brightest of three bins about `b`, over the six columns past a ridge's end."""
    cdef float total = 0
    cdef const float *cells
    cdef int d
    for d in range(2, 8):
        cells = get_brightness(spectrogram, column + direction * d) + b - 1
        total += max(cells[0], cells[1], cells[2])
    return total / 6


cdef inline void append_ridge_features(
    FeatureRow *out, const char *family, const Spectrogram *spectrogram, int64_t centre_column,
    const Ridge *ridge,
    float bin_offset, bint is_primary,
) noexcept nogil:
    """`bin_offset` is the frequency of bin 0, in bins."""
    cdef FeatureRow row = out[0]
    cdef const int *bins = &ridge.bins[WINDOW_RADIUS]
    cdef float storage[2 * WINDOW_RADIUS + 1]
    cdef float *brightness = &storage[WINDOW_RADIUS]
    cdef float cross_section[16]  # Summed brightness from 8 bins below the ridge to 7 above.
    cdef float quarters[4]
    cdef float second_harmonic, peak = 0, early = 0, late = 0, broadband = 0
    cdef const float *cells
    cdef int c, k, first = ridge.first, last = ridge.last, length = last - first + 1
    cdef float inverse_length = <float>1 / length
    fill_array(cross_section, 16, 0)
    for c in range(first, last + 1):
        cells = get_brightness(spectrogram, centre_column + c) + bins[c]
        for k in range(16 // LANES):
            vstore(
                cross_section + LANES * k,
                vload(cross_section + LANES * k) + vload(cells - 8 + LANES * k)
            )
        brightness[c] = cells[0]
        peak = max(cells[0], peak)
        early += get_brightness(spectrogram, centre_column + c - 4)[bins[c]]
        late += get_brightness(spectrogram, centre_column + c + 4)[bins[c]]
        broadband += spectrogram.broadband[(centre_column + c) & spectrogram.mask]
    cdef Contour contour = fit_contour(ridge, brightness)
    cdef float level = cross_section[8] * inverse_length

    row.family = family
    append_feature(&row, "strength", ridge.strength)
    append_feature(&row, "length", length)
    append_feature(&row, "time_mean", contour.time.mean)
    append_feature(&row, "time_std", contour.time.std)
    append_feature(&row, "pitch_mean", contour.pitch.mean)
    append_feature(&row, "pitch_std", contour.pitch.std)
    append_feature(&row, "slope", contour.slope)
    append_feature(&row, "bend", contour.bend)
    append_feature(&row, "scatter", contour.scatter)
    append_feature(&row, "level", level)
    append_feature(&row, "start_pitch", bins[first])
    append_feature(&row, "end_pitch", bins[last])
    append_feature(
        &row, "sharpness",
        level - (cross_section[5] + cross_section[6] + cross_section[10] + cross_section[11])
        * inverse_length / 4
    )
    if is_primary:
        append_feature(&row, "start", first)
        append_feature(&row, "end", last)
        append_feature(&row, "off_centre", abs(contour.time.mean))
        append_feature(&row, "time_skewness", contour.time.skewness)
        append_feature(&row, "time_kurtosis", contour.time.kurtosis)
        append_feature(&row, "pitch_skewness", contour.pitch.skewness)
        append_feature(&row, "pitch_kurtosis", contour.pitch.kurtosis)
        append_feature(&row, "pitch_low", contour.pitch.mean - 1.5 * contour.pitch.std)
        append_feature(&row, "pitch_high", contour.pitch.mean + 1.5 * contour.pitch.std)
        append_feature(&row, "sweep", bins[last] - bins[first])
        append_feature(&row, "sweep_ratio", (bins[last] + bin_offset) / (bins[first] + bin_offset))
        append_feature(&row, "peak", peak)
        append_feature(&row, "evenness", level / (peak + 1))
        append_feature(&row, "broadband", broadband * inverse_length)
        for k in range(4):
            append_indexed_feature(&row, "quarter_sweep", k,
                    bins[first + (k + 1) * (length - 1) // 4] - bins[first + k * (length - 1) // 4])
            quarters[k] = 0
        for c in range(length):
            quarters[<int>(4 * c * inverse_length)] += brightness[first + c]
        for k in range(4):
            append_indexed_feature(&row, "quarter_level", k, quarters[k] / (cross_section[8] + 1))
        append_feature(
            &row, "width", (cross_section[7] + cross_section[9]) / (cross_section[8] + 1)
        )
        append_feature(
            &row, "just_below", (cross_section[5] + cross_section[6]) * inverse_length / 2
        )
        append_feature(
            &row, "just_above", (cross_section[10] + cross_section[11]) * inverse_length / 2
        )
        append_feature(
            &row, "well_below",
            (cross_section[1] + cross_section[2] + cross_section[3] + cross_section[4])
            * inverse_length / 4
        )
        append_feature(
            &row, "well_above",
            (cross_section[12] + cross_section[13] + cross_section[14] + cross_section[15])
            * inverse_length / 4
        )
        append_feature(&row, "forerunner", early * inverse_length)
        append_feature(&row, "echo", late * inverse_length)
        append_feature(
            &row, "before",
            measure_level_past_end(spectrogram, centre_column + first, -1, bins[first])
        )
        append_feature(
            &row, "after", measure_level_past_end(spectrogram, centre_column + last, 1, bins[last])
        )
        append_feature(
            &row, "at_half",
            measure_harmonic_level(spectrogram, centre_column, ridge, 0.5, bin_offset)
        )
        append_feature(
            &row, "at_three_halves",
            measure_harmonic_level(spectrogram, centre_column, ridge, 1.5, bin_offset)
        )
        second_harmonic = measure_harmonic_level(spectrogram, centre_column, ridge, 2, bin_offset)
        append_feature(&row, "at_double", second_harmonic)
        append_feature(
            &row, "at_triple",
            measure_harmonic_level(spectrogram, centre_column, ridge, 3, bin_offset)
        )
        append_feature(&row, "double_lead", second_harmonic - level)
    out[0] = row


cdef inline void append_endpoint_features(
    FeatureRow *row, const char *family, const Spectrogram *spectrogram, int64_t first, int b
) noexcept nogil:
    """Brightness below, above and far above a ridge's end, in three periods of three columns."""
    cdef float sums[24]
    cdef float broadband, leap = 0
    cdef const float *cells
    cdef int period, c, k
    row.family = family
    for period in range(3):
        fill_array(sums, 24, 0)
        broadband = 0
        for c in range(3 * period, 3 * period + 3):
            cells = get_brightness(spectrogram, first + c) + b
            broadband += spectrogram.broadband[(first + c) & spectrogram.mask] * spectrogram.declick
            for k in range(8):
                sums[k] += cells[k - 8]
            for k in range(16):
                sums[8 + k] += cells[1 + k]
        append_indexed_feature(row, "below", period, sum8(sums) / 24)
        append_indexed_feature(row, "above", period, sum8(sums + 8) / 24)
        append_indexed_feature(row, "far_above", period, sum8(sums + 16) / 24)
        leap = max(leap, (sum8(sums + 8) + sum8(sums + 16)) / 48 + broadband / 6)
    append_feature(row, "leap", leap)

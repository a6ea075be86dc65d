# Sums along fixed lines and curves. Unlike a ridge they cannot overfit the noise, so they are more
# reliable evidence of a faint or reverberant call.

from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int64_t

from upcall_ext.common.arrays cimport clamp_index, fill_array
from upcall_ext.common.simd cimport LANES, max8, sum8, vf, vload, vmin, vset, vstore
from upcall_ext.features.feature_row cimport FeatureRow, append_feature, append_indexed_feature
from upcall_ext.spectrogram.stft cimport BIN_COUNT
from upcall_ext.spectrogram.whitening cimport (
    NOISE_BRIGHTNESS, PADDING, ROW_LENGTH, Spectrogram, get_brightness,
)

cdef extern from * nogil:
    """
    typedef struct { int radius, slope, bend; } Curve;
    static const Curve CURVES[] = {
        {9, 0, 0}, {8, -6, 0}, {2, 0, 0},
        {10, 3, 0}, {9, 6, 0}, {7, 9, 0}, {5, 13, 0},
        {11, 4, 2}, {9, 7, 4}, {7, 10, 7},
    };
    #define CURVE_COUNT (int)(sizeof CURVES / sizeof *CURVES)
    static const int BIDIRECTIONAL_SLOPES[] = {0, -2, 2, -5, 5};
    """
    ctypedef struct Curve:
        int radius  # Columns on each side.
        int slope  # In 1/8 bin per column.
        int bend  # In 1/64 bin per column squared.
    const Curve *CURVES
    enum: CURVE_COUNT
    const int *BIDIRECTIONAL_SLOPES  # In 1/3 bin per column.

cdef enum:
    REFERENCE_CURVE_COUNT = 3  # The first curves: a constant tone, the opposite sweep, and a burst.


cdef inline void append_line_features(
    FeatureRow *row, const Spectrogram *spectrogram, int64_t centre_column, int centre_bin,
    int sweep
) noexcept nogil:
    """Append sums along straight lines through the centre. Echoes thicken but keep them."""
    cdef float sums[16]
    cdef vf totals[4]
    cdef float thick[8]
    cdef float level = 0, contrast
    cdef int line, slope_thirds, c, k, b
    cdef const float *cells
    row.family = "line"
    for line in range(5):
        slope_thirds = sweep * (line + line // 4) if sweep else BIDIRECTIONAL_SLOPES[line]
        for k in range(16 // LANES):
            totals[k] = vset(0)
        for c in range(-7, 8):
            b = clamp_index(centre_bin + (slope_thirds * c + 301) // 3 - 100, 0, BIN_COUNT - 1)
            cells = get_brightness(spectrogram, centre_column + c) + b - 8
            for k in range(16 // LANES):
                totals[k] = totals[k] + vload(cells + LANES * k)
        for k in range(16 // LANES):
            vstore(sums + LANES * k, totals[k])
        for k in range(8):
            thick[k] = sums[k + 3] + sums[k + 4] + sums[k + 5] + (sums[k + 2] + sums[k + 6]) / 2
        contrast = max8(thick) - (sum8(sums) + sum8(sums + 8)) / 4
        append_indexed_feature(row, "thin", line, max8(sums + 4))
        append_indexed_feature(row, "thick", line, contrast)
        if line == 0:
            level = contrast
        else:
            append_indexed_feature(row, "lead", line, contrast - level)


cdef inline float find_best_curve_sum(
    const Spectrogram *spectrogram, int64_t centre_column, Curve curve, int direction, int low,
    int high, int *best_bin
) noexcept nogil:
    """Return the maximum sum along a thick curve, minus its flanks, centred in [low, high]."""
    cdef float sums[ROW_LENGTH]
    cdef float thick[BIN_COUNT]
    cdef vf totals[BIN_COUNT]
    cdef float best = -INFINITY
    cdef const float *cells
    cdef int c, b, shift, count = 2 * curve.radius + 1
    for b in range(BIN_COUNT // LANES):
        totals[b] = vset(-NOISE_BRIGHTNESS * count)
    for c in range(-curve.radius, curve.radius + 1):
        shift = direction * ((8 * curve.slope * c + curve.bend * c * c + 32) >> 6)
        cells = get_brightness(spectrogram, centre_column + c) + clamp_index(
            shift, -2 * PADDING, 2 * PADDING
        )
        for b in range(BIN_COUNT // LANES):  # Capped, so that one loud cell makes no sweep.
            totals[b] = totals[b] + vmin(vload(cells + LANES * b), vset(14))
    fill_array(sums, ROW_LENGTH, 0)
    for b in range(BIN_COUNT // LANES):
        vstore(sums + PADDING + LANES * b, totals[b])
    for b in range(BIN_COUNT):
        cells = sums + PADDING + b - 6
        thick[b] = cells[6] + <float>0.8 * (cells[5] + cells[7]) + <float>0.3 * (
            (cells[4] + cells[8]) - (cells[1] + cells[11]) - (cells[0] + cells[12])
        )
    for b in range(low, high + 1):
        best_bin[0] = b if thick[b] > best else best_bin[0]
        best = max(thick[b], best)
    return best / sqrtf(count)


cdef inline void append_curve_features(
    FeatureRow *row, const Spectrogram *spectrogram, int64_t centre_column, int sweep, int low,
    int high
) noexcept nogil:
    cdef float reference_sums[REFERENCE_CURVE_COUNT]
    cdef float value, best = -INFINITY, total = 0
    cdef int k, direction, best_bin = 0, winner = 0, winner_bin = 0, margin = (high - low) // 10
    row.family = "curve"
    for k in range(CURVE_COUNT):
        direction = sweep or (1 if k % 2 else -1)
        value = find_best_curve_sum(
            spectrogram, centre_column, CURVES[k], direction, low + margin, high - 2 * margin,
            &best_bin
        )
        append_indexed_feature(row, "sum", k, value)
        if k < REFERENCE_CURVE_COUNT:
            reference_sums[k] = value
            continue
        total += value
        if value > best:
            best, winner, winner_bin = value, k, best_bin
    value = max(reference_sums[0], reference_sums[1], reference_sums[2])
    append_feature(row, "best", best)
    append_feature(row, "winner", winner)
    append_feature(row, "pitch", winner_bin)
    append_feature(row, "over_level", best - reference_sums[0])
    append_feature(row, "over_counter", best - reference_sums[1])
    append_feature(row, "over_blob", best - reference_sums[2])
    append_feature(row, "over_foils", best - value)
    append_feature(row, "ratio", (best + 10) / (max(value, <float>0) + 10))
    append_feature(
        row, "mean_lead",
        total / (CURVE_COUNT - REFERENCE_CURVE_COUNT) - (reference_sums[0] + reference_sums[1]) / 2
    )

# The whitened spectrogram: a ring buffer of recent columns without gain, steady tones or clicks.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from upcall_ext.common.arrays cimport allocate_aligned, fill_array
from upcall_ext.common.moments cimport CentralSums
from upcall_ext.common.simd cimport LANES, sum8, vf, vload, vmax, vmin, vset, vstore
from upcall_ext.spectrogram.stft cimport BIN_COUNT

cdef enum:
    PADDING = 8  # Noise-level cells on each side of a column, so that reads need no bounds check.
    ROW_LENGTH = BIN_COUNT + 2 * PADDING
    WINDOW_RADIUS = 20  # Columns from a window's centre to its edge.
    STEPS_PER_DB = 4096  # Levels are integers, so that their running sums never drift.

cdef extern from *:
    """
    #define NOISE_BRIGHTNESS 1.45f
    """
    const float NOISE_BRIGHTNESS  # The mean brightness of noise.

cdef struct Spectrogram:
    int background_radius  # The background is the mean level of the columns within this distance.
    float contrast, declick
    int64_t mask  # The ring buffer's length minus 1.
    int32_t *levels  # BIN_COUNT per column, before whitening.
    char *is_valid  # False beyond the stream's ends, in digital silence and around NaN.
    float *cells  # Brightness above the background: ROW_LENGTH per column, plus a row at each end.
    float *broadband  # dB by which the column as a whole exceeds the background.
    CentralSums *waveform_sums  # Of each column's hop of samples. NULL unless requested.
    int32_t totals[BIN_COUNT]
    int valid_count


cdef inline int init_spectrogram(
    Spectrogram *spectrogram, parameters, int history_columns, list allocations
) except -1:
    """Allocate enough for `history_columns` whitened columns, and the background around them."""
    cdef int radius = parameters.background_radius
    cdef Py_ssize_t length = 1 << int(history_columns + 2 * radius + 2).bit_length()
    spectrogram.background_radius, spectrogram.mask = radius, length - 1
    spectrogram.contrast, spectrogram.declick = parameters.contrast, parameters.declick
    spectrogram.levels = <int32_t *>allocate_aligned(allocations, 4 * BIN_COUNT * length)
    spectrogram.is_valid = <char *>allocate_aligned(allocations, length)
    spectrogram.cells = <float *>allocate_aligned(allocations, 4 * ROW_LENGTH * (length + 2))
    spectrogram.broadband = <float *>allocate_aligned(allocations, 4 * length)
    spectrogram.waveform_sums = NULL
    if parameters.has_waveform_sums:
        spectrogram.waveform_sums = <CentralSums *>allocate_aligned(
            allocations, length * sizeof(CentralSums)
        )
    return 0


cdef inline void reset_spectrogram(Spectrogram *spectrogram) noexcept nogil:
    memset(spectrogram.levels, 0, 4 * BIN_COUNT * (spectrogram.mask + 1))
    memset(spectrogram.is_valid, 0, spectrogram.mask + 1)
    memset(spectrogram.totals, 0, 4 * BIN_COUNT)
    fill_array(spectrogram.cells, ROW_LENGTH * (spectrogram.mask + 3), NOISE_BRIGHTNESS)
    fill_array(spectrogram.broadband, spectrogram.mask + 1, 0)
    spectrogram.valid_count = 0
    if spectrogram.waveform_sums:
        memset(spectrogram.waveform_sums, 0, (spectrogram.mask + 1) * sizeof(CentralSums))


cdef inline float *get_brightness(const Spectrogram *spectrogram, int64_t column) noexcept nogil:
    return spectrogram.cells + (column & spectrogram.mask) * ROW_LENGTH + ROW_LENGTH + PADDING


cdef inline int32_t *get_levels(const Spectrogram *spectrogram, int64_t column) noexcept nogil:
    return spectrogram.levels + (column & spectrogram.mask) * BIN_COUNT


cdef inline bint is_column_valid(const Spectrogram *spectrogram, int64_t column) noexcept nogil:
    return spectrogram.is_valid[column & spectrogram.mask]


cdef inline vf compute_brightness(vf db) noexcept nogil:
    """A soft rectifier: 0 below -3 dB, where only noise lies, and slope 1 above 10 dB."""
    cdef vf knee = vmin(vmax(db + vset(3), vset(0)), vset(13))
    return knee * knee * vset(1.0 / 20) + vmax(db - vset(10), vset(0))


cdef inline void append_column(
    Spectrogram *spectrogram, int64_t column, const float *db, bint is_valid
) noexcept nogil:
    """Store a column, and whiten the one whose background it completes."""
    cdef int32_t new_levels[BIN_COUNT]
    cdef int32_t oldest_levels[BIN_COUNT]
    cdef int b
    cdef int64_t oldest = column - 2 * spectrogram.background_radius - 1
    if is_valid:
        for b in range(BIN_COUNT):
            new_levels[b] = <int32_t>(db[b] * <float>STEPS_PER_DB)
    else:
        memset(new_levels, 0, 4 * BIN_COUNT)
    memcpy(oldest_levels, get_levels(spectrogram, oldest), 4 * BIN_COUNT)
    memcpy(get_levels(spectrogram, column), new_levels, 4 * BIN_COUNT)
    for b in range(BIN_COUNT):
        spectrogram.totals[b] += new_levels[b] - oldest_levels[b]
    spectrogram.is_valid[column & spectrogram.mask] = is_valid
    spectrogram.valid_count += is_valid - is_column_valid(spectrogram, oldest)
    whiten_column(spectrogram, column - spectrogram.background_radius)


cdef inline void whiten_column(Spectrogram *spectrogram, int64_t column) noexcept nogil:
    cdef float *cells = get_brightness(spectrogram, column)
    if not is_column_valid(spectrogram, column):
        fill_array(cells, BIN_COUNT, NOISE_BRIGHTNESS)
        spectrogram.broadband[column & spectrogram.mask] = 0
        return
    cdef const int32_t *levels = get_levels(spectrogram, column)
    cdef float excess[BIN_COUNT]
    cdef float sums[8]
    cdef float count = spectrogram.valid_count
    cdef float scale = spectrogram.contrast / (count * <float>STEPS_PER_DB), common_level
    cdef int b, k
    cdef vf total, ceiling
    for b in range(BIN_COUNT):
        excess[b] = (levels[b] * spectrogram.valid_count - spectrogram.totals[b]) * scale
    # The column's common level is a clipped mean, so that a tone barely changes it.
    for k in range(8):
        sums[k] = 0
    for b in range(BIN_COUNT // 8):
        for k in range(8):
            sums[k] += excess[8 * b + k]
    ceiling = vset(sum8(sums) * <float>(1.0 / BIN_COUNT) + <float>4)
    for k in range(8 // LANES):
        total = vset(0)
        for b in range(BIN_COUNT // 8):
            total = total + vmin(vload(excess + 8 * b + LANES * k), ceiling)
        vstore(sums + LANES * k, total)
    common_level = sum8(sums) * <float>(1.0 / BIN_COUNT) + <float>0.55  # Zero on average, in noise.
    spectrogram.broadband[column & spectrogram.mask] = common_level
    common_level *= spectrogram.declick
    for b in range(BIN_COUNT // LANES):
        vstore(
            cells + LANES * b, compute_brightness(vload(excess + LANES * b) - vset(common_level))
        )

# Measure a candidate: its time span, band, SNR, level and pitch track.

from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from upcall_ext.common.arrays cimport clamp_index, fill_array
from upcall_ext.common.simd cimport LANES, vf, vload, vmax, vmin, vset, vstore
from upcall_ext.features.gate cimport FeatureState
from upcall_ext.features.ridge_search cimport CELL_PENALTY, MoveCosts, Ridge, find_ridge
from upcall_ext.spectrogram.stft cimport BIN_COUNT
from upcall_ext.spectrogram.whitening cimport (
    STEPS_PER_DB, WINDOW_RADIUS, Spectrogram, get_brightness, get_levels, is_column_valid,
)

cdef enum:
    TRACK_POINT_COUNT = 8
    NOISE_RADIUS = 50  # Columns either side from which the noise is measured.

cdef struct Candidate:  # In columns and bins.
    int64_t window
    float margin
    float start, end  # From the window's centre.
    float low, high, snr  # `snr` is a ratio of powers.
    float peak_db, relative_power  # The mean power in the band, relative to its strongest cell.
    float track[TRACK_POINT_COUNT]

cdef struct MeasurementWorkspace:
    int min_columns, max_columns  # Columns that a call may last.
    MoveCosts moves
    # Relative to the noise, once `measure_noise` is done.
    float power[2 * NOISE_RADIUS + 1][BIN_COUNT]


cdef inline vf convert_db_to_power(vf db) noexcept nogil:
    """10 ** (db / 10), to 0.01 dB, from -60 to 100 dB: a short series, squared six times."""
    cdef vf x = vmin(vmax(db, vset(-60)), vset(100)) * vset(0.2302585 / 64)
    cdef int i
    x = vset(1) + x * (vset(1) + x * (vset(0.5) + x * (vset(1.0 / 6) + x * vset(1.0 / 24))))
    for i in range(6):
        x = x * x
    return x


cdef inline void measure_noise(
    MeasurementWorkspace *workspace, const Spectrogram *spectrogram, int64_t centre_column
) noexcept nogil:
    """Estimate each bin's mean noise power, excluding cells more than 6 dB above it."""
    cdef float db[BIN_COUNT]
    cdef float noise[BIN_COUNT]
    cdef float total[BIN_COUNT]
    cdef float noise_counts[BIN_COUNT]
    cdef int32_t sums[BIN_COUNT]
    cdef const int32_t *levels
    cdef int c, b, iteration, count = 0, columns = 2 * NOISE_RADIUS + 1
    cdef int64_t first = centre_column - NOISE_RADIUS
    cdef float is_noise
    memset(sums, 0, 4 * BIN_COUNT)
    for c in range(columns):
        levels = get_levels(spectrogram, first + c)
        count += is_column_valid(spectrogram, first + c)
        for b in range(BIN_COUNT):
            sums[b] += levels[b]
    for c in range(columns):
        levels = get_levels(spectrogram, first + c)
        for b in range(BIN_COUNT):
            db[b] = (levels[b] * count - sums[b]) * (<float>1 / (count * STEPS_PER_DB))
        for b in range(BIN_COUNT // LANES):
            vstore(&workspace.power[c][LANES * b], convert_db_to_power(vload(db + LANES * b)))
    fill_array(noise, BIN_COUNT, 1.5)
    for iteration in range(3):
        fill_array(total, BIN_COUNT, 1e-6)
        fill_array(noise_counts, BIN_COUNT, 1e-6)
        for c in range(columns):
            if is_column_valid(spectrogram, first + c):
                for b in range(BIN_COUNT):
                    is_noise = 1 if workspace.power[c][b] < 4 * noise[b] else 0
                    total[b] += is_noise * workspace.power[c][b]
                    noise_counts[b] += is_noise
        for b in range(BIN_COUNT):
            noise[b] = total[b] / noise_counts[b] * <float>1.08  # Undoes the clipping bias.
    for c in range(columns):
        for b in range(BIN_COUNT):
            workspace.power[c][b] = workspace.power[c][b] / noise[b]
        if not is_column_valid(spectrogram, first + c):
            fill_array(workspace.power[c], BIN_COUNT, 1)


cdef inline int trace_candidate(
    Ridge *ridge, const MeasurementWorkspace *workspace, FeatureState *state,
    const Spectrogram *spectrogram, int64_t centre_column
) noexcept nogil:
    """Find the ridge near `centre_column`, and return the offset of its anchor column."""
    cdef Ridge trial
    cdef int c, offset, best = 0
    cdef int radius = clamp_index(workspace.max_columns // 2 + 1, 2, WINDOW_RADIUS)
    cdef float peak = 0
    ridge.strength = -INFINITY
    for c in range(3):
        offset = (c - 1) * ((state.step + 1) // 2)
        find_ridge(&trial, &state.paths, spectrogram, centre_column + offset, radius,
                   &workspace.moves, CELL_PENALTY, state.low, state.high)
        if trial.strength > ridge.strength:
            ridge[0], best = trial, offset
    for c in range(ridge.first, ridge.last + 1):
        peak = max(
            get_brightness(spectrogram, centre_column + best + c)[ridge.bins[WINDOW_RADIUS + c]],
            peak
        )
    # A loud call ends where it has faded well below its peak, not where its echoes reach the noise.
    find_ridge(ridge, &state.paths, spectrogram, centre_column + best, radius, &workspace.moves,
               max(CELL_PENALTY + <float>0.5, <float>0.4 * peak), state.low, state.high)
    return best


cdef inline float interpolate_pitch(
    const MeasurementWorkspace *workspace, int column, int b
) noexcept nogil:
    """Return the power centroid around a cell, in bins."""
    cdef const float *power = workspace.power[NOISE_RADIUS + column]
    cdef float below = power[max(b - 1, 0)], above = power[min(b + 1, BIN_COUNT - 1)]
    return b + (above - below) / (below + power[b] + above)


cdef inline void measure_band(
    Candidate *candidate, const MeasurementWorkspace *workspace, int first, int last, int low,
    int high
) noexcept nogil:
    """Widen the ridge's bins over those that the call also fills, and take the SNR within them."""
    cdef float excess[BIN_COUNT]
    cdef float strongest = 0, signal = 0, floor
    cdef int c, b, length = last - first + 1
    fill_array(excess, BIN_COUNT, 0)
    for c in range(first, last + 1):
        for b in range(BIN_COUNT):
            excess[b] += (workspace.power[NOISE_RADIUS + c][b] - 1) / length
    for b in range(low, high + 1):
        strongest = max(excess[b], strongest)
    floor = max(strongest / 10, 5 / sqrtf(length))
    while low > 0 and excess[low - 1] > floor:
        low -= 1
    while high < BIN_COUNT - 1 and excess[high + 1] > floor:
        high += 1
    candidate.low, candidate.high = low - <float>0.5, high + <float>0.5
    # The window spreads a tone by a bin.
    for b in range(max(low - 1, 0), min(high + 2, BIN_COUNT)):
        signal += excess[b]
    candidate.snr = max(signal / (high - low + 1), <float>0.01)


cdef inline void measure_level(
    Candidate *candidate, const Spectrogram *spectrogram, int64_t first, int64_t last
) noexcept nogil:
    """Average the power in the candidate's band, noise included, over these columns."""
    cdef float cells[BIN_COUNT]
    cdef float totals[BIN_COUNT]
    cdef const int32_t *levels
    cdef int32_t peak = -1000 * STEPS_PER_DB
    cdef int64_t column
    cdef int b, count = 0
    # The window spreads a tone by a bin.
    cdef int low = max(<int>(candidate.low + <float>0.5) - 1, 0)
    cdef int stop = min(<int>(candidate.high + <float>0.5) + 1, BIN_COUNT)
    for column in range(first, last + 1):
        if is_column_valid(spectrogram, column):
            levels = get_levels(spectrogram, column)
            for b in range(low, stop):
                peak = max(levels[b], peak)
    fill_array(totals, BIN_COUNT, 0)
    for column in range(first, last + 1):
        if is_column_valid(spectrogram, column):
            levels = get_levels(spectrogram, column)
            for b in range(BIN_COUNT):
                cells[b] = (levels[b] - peak) * <float>(1.0 / STEPS_PER_DB)
            for b in range(low // LANES, (stop + LANES - 1) // LANES):
                vstore(
                    totals + LANES * b,
                    vload(totals + LANES * b) + convert_db_to_power(vload(cells + LANES * b)),
                )
            count += 1
    candidate.peak_db, candidate.relative_power = peak * <float>(1.0 / STEPS_PER_DB), 0
    for b in range(low, stop):
        candidate.relative_power += totals[b] / max(count, 1)


cdef inline void measure_candidate(
    Candidate *candidate, MeasurementWorkspace *workspace, FeatureState *state,
    const Spectrogram *spectrogram
) noexcept nogil:
    cdef int64_t centre_column = candidate.window * state.step
    cdef Ridge ridge
    cdef int anchor = trace_candidate(&ridge, workspace, state, spectrogram, centre_column)
    cdef const int *bins = &ridge.bins[WINDOW_RADIUS]
    cdef int c, k, late, first = anchor + ridge.first, last = anchor + ridge.last, low = BIN_COUNT
    cdef int high = 0
    cdef float position, pitch
    measure_noise(workspace, spectrogram, centre_column)
    for c in range(ridge.first, ridge.last + 1):
        low, high = min(low, bins[c]), max(high, bins[c])
    # The trees chose the centre, so a span outside the allowed lengths is resized around it.
    while last - first + 1 < workspace.min_columns:
        late = first + last > 0
        first, last = first - late, last + 1 - late
    while last - first + 1 > workspace.max_columns:
        late = first + last > 0
        first, last = first + 1 - late, last - late
    candidate.start, candidate.end = first - <float>0.5, last + <float>0.5
    measure_band(candidate, workspace, first, last, low, high)
    measure_level(candidate, spectrogram, centre_column + first, centre_column + last)
    for k in range(TRACK_POINT_COUNT):
        position = first - anchor + <float>(k * (last - first)) / (TRACK_POINT_COUNT - 1)
        position = min(max(position, <float>ridge.first), <float>ridge.last)
        c = <int>(position + WINDOW_RADIUS) - WINDOW_RADIUS
        pitch = interpolate_pitch(workspace, anchor + c, bins[c])
        if c < ridge.last:
            pitch += (
                (position - c) * (interpolate_pitch(workspace, anchor + c + 1, bins[c + 1]) - pitch)
            )
        candidate.track[k] = min(max(pitch, candidate.low), candidate.high)


cdef inline void measure_train(
    Candidate *candidate, MeasurementWorkspace *workspace, const FeatureState *state,
    const Spectrogram *spectrogram
) noexcept nogil:
    """Measure a pulse train's band, SNR and level around its peak. Its track is one frequency."""
    cdef float totals[BIN_COUNT]
    cdef int c, b, peak_bin = state.low
    cdef int64_t centre_column = candidate.window * state.step
    measure_noise(workspace, spectrogram, centre_column)
    fill_array(totals, BIN_COUNT, 0)
    for c in range(2 * NOISE_RADIUS + 1):
        for b in range(BIN_COUNT):
            totals[b] += workspace.power[c][b]
    for b in range(state.low, state.high + 1):
        peak_bin = b if totals[b] > totals[peak_bin] else peak_bin
    measure_band(
        candidate, workspace, -NOISE_RADIUS, NOISE_RADIUS, max(peak_bin - 4, 0),
        min(peak_bin + 4, BIN_COUNT - 1)
    )
    measure_level(
        candidate, spectrogram, centre_column - NOISE_RADIUS, centre_column + NOISE_RADIUS
    )
    fill_array(candidate.track, TRACK_POINT_COUNT, peak_bin)

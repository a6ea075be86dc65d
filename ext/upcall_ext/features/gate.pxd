# Gate features. They are computed for every window, and the others only if the gate passes it.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memset

from upcall_ext.common.simd cimport LANES, max8, sum8, vf, vload, vset, vstore
from upcall_ext.features.feature_row cimport FeatureRow, append_feature, append_indexed_feature
from upcall_ext.features.ridge_search cimport CELL_PENALTY, PathScores, get_move_costs, score_paths
from upcall_ext.spectrogram.stft cimport BIN_COUNT
from upcall_ext.spectrogram.whitening cimport NOISE_BRIGHTNESS, Spectrogram, get_brightness

cdef enum:
    BAND_COUNT = BIN_COUNT // 8
    GATE_RADIUS = 10  # Columns on each side of the centre.
    LOOKAHEAD_WINDOWS = 8
    LOOKBACK_WINDOWS = 80
    GATE_BUFFER_LENGTH = 128  # A power of two above LOOKAHEAD_WINDOWS + LOOKBACK_WINDOWS.

cdef struct GateFeatures:
    float ridge[BAND_COUNT]  # The strongest short path through each band.
    float energy[BAND_COUNT]  # Mean brightness of each band near the centre.
    float best  # The strongest of the paths within the calls' band.
    float call_energy, broadband

cdef struct FeatureState:
    int step, sweep, low, high  # `low` and `high` are the bins of the calls' band.
    float bin_offset  # The frequency of bin 0, in bins.
    GateFeatures gate_buffer[GATE_BUFFER_LENGTH]
    PathScores paths


cdef inline void reset_feature_state(FeatureState *state) noexcept nogil:
    cdef int i
    memset(state.gate_buffer, 0, sizeof(state.gate_buffer))
    for i in range(GATE_BUFFER_LENGTH):
        state.gate_buffer[i].call_energy = NOISE_BRIGHTNESS


cdef inline const GateFeatures *get_gate_features(
    const FeatureState *state, int64_t window
) noexcept nogil:
    return &state.gate_buffer[window & (GATE_BUFFER_LENGTH - 1)]


cdef inline void sum_central_columns(
    float *sums, const Spectrogram *spectrogram, int64_t centre_column
) noexcept nogil:
    """Sum each bin's brightness over the five columns around `centre_column`."""
    cdef vf total
    cdef int b, c
    for b in range(BIN_COUNT // LANES):
        total = vset(0)
        for c in range(-2, 3):
            total = total + vload(get_brightness(spectrogram, centre_column + c) + LANES * b)
        vstore(sums + LANES * b, total)


cdef inline void compute_gate_features(
    FeatureState *state, const Spectrogram *spectrogram, int64_t window
) noexcept nogil:
    cdef GateFeatures *features = <GateFeatures *>get_gate_features(state, window)
    cdef int64_t centre_column = window * state.step
    cdef float sums[BIN_COUNT]
    cdef float best = -INFINITY, energy = 0, broadband = 0
    cdef int c, b
    score_paths(
        &state.paths, spectrogram, centre_column, GATE_RADIUS, get_move_costs(state.sweep), 1,
        CELL_PENALTY
    )
    sum_central_columns(sums, spectrogram, centre_column)
    for c in range(-2, 3):
        broadband += spectrogram.broadband[(centre_column + c) & spectrogram.mask]
    for b in range(BAND_COUNT):
        features.ridge[b] = max8(state.paths.through + 8 * b)
        features.energy[b] = sum8(sums + 8 * b) * <float>(1.0 / 40)
    for b in range(state.low // 8, state.high // 8 + 1):
        best = max(features.ridge[b], best)
        energy += features.energy[b]
    features.best, features.broadband = best, broadband * <float>0.2
    features.call_energy = (
        energy / (state.high // 8 - state.low // 8 + 1) + features.broadband * spectrogram.declick
    )


cdef inline void append_gate_features(
    FeatureRow *row, const FeatureState *state, int64_t window
) noexcept nogil:
    cdef const GateFeatures *current = get_gate_features(state, window)
    cdef const GateFeatures *previous = get_gate_features(state, window - 1)
    cdef const GateFeatures *following = get_gate_features(state, window + 1)
    cdef int b
    row.family = "glance"
    for b in range(BAND_COUNT):
        append_indexed_feature(row, "ridge", b, current.ridge[b])
        append_indexed_feature(row, "energy", b, current.energy[b])
    for b in range(BAND_COUNT - 2):
        append_indexed_feature(row, "ridge_before", b, previous.ridge[b])
        append_indexed_feature(row, "ridge_after", b, following.ridge[b])
    append_feature(row, "best", current.best)
    append_feature(row, "steady_best", previous.best + current.best + following.best)
    append_feature(row, "broadband", current.broadband)
    append_feature(row, "call_energy", current.call_energy)
    append_feature(
        row, "energy_rise", current.call_energy - get_gate_features(state, window - 3).call_energy
    )
    append_feature(
        row, "energy_fall", current.call_energy - get_gate_features(state, window + 3).call_energy
    )

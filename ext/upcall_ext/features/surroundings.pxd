# Compare a window with the windows around it: song repeats, and echoes follow a call.

from libc.stdint cimport int64_t

from upcall_ext.common.arrays cimport fill_array
from upcall_ext.features.feature_row cimport (
    FeatureRow, append_indexed_feature, append_monotone_feature,
)
from upcall_ext.features.gate cimport (
    BAND_COUNT, LOOKAHEAD_WINDOWS, LOOKBACK_WINDOWS, FeatureState, GateFeatures, get_gate_features,
)


cdef inline void append_surroundings_features(
    FeatureRow *row, const FeatureState *state, int64_t window
) noexcept nogil:
    cdef const GateFeatures *current = get_gate_features(state, window)
    cdef const GateFeatures *other
    cdef float ridge[3]
    cdef float energy[3]
    cdef float band_maxima[BAND_COUNT]
    cdef int d, b, part
    row.family = "envelope"
    for d in range(1, 7):
        append_indexed_feature(
            row, "before", d, get_gate_features(state, window - d).call_energy - current.call_energy
        )
        append_indexed_feature(
            row, "after", d, get_gate_features(state, window + d).call_energy - current.call_energy
        )
    fill_array(ridge, 3, 0)
    fill_array(energy, 3, 0)
    fill_array(band_maxima, BAND_COUNT, 0)
    for d in range(-LOOKBACK_WINDOWS, LOOKAHEAD_WINDOWS + 1):
        if -5 < d < 5:
            continue
        other, part = get_gate_features(state, window + d), (d > -17) + (d > 0)
        ridge[part] = max(other.best, ridge[part])
        energy[part] = max(other.call_energy, energy[part])
        for b in range(BAND_COUNT):
            band_maxima[b] = max(other.ridge[b], band_maxima[b])
    # Activity nearby must never raise the margin, although augmented audio would teach that.
    row.family = "context"
    for part in range(3):  # Long before, just before, just after.
        append_monotone_feature(row, "ridge", part, -1, ridge[part])
        append_monotone_feature(row, "energy_lead", part, 1, current.call_energy - energy[part])
    append_monotone_feature(
        row, "ridge_lead", -1, 1, current.best / (max(ridge[0], ridge[1], ridge[2]) + 10)
    )
    for b in range(BAND_COUNT):
        append_monotone_feature(row, "band_ridge", b, -1, band_maxima[b])

# Assemble the shape features of a window that passed the gate.

from libc.stdint cimport int64_t

from upcall_ext.features.band cimport append_band_features
from upcall_ext.features.feature_row cimport FeatureRow, append_feature
from upcall_ext.features.gate cimport FeatureState
from upcall_ext.features.ridge cimport append_endpoint_features, append_ridge_features
from upcall_ext.features.ridge_search cimport CELL_PENALTY, Ridge, find_ridge, get_move_costs
from upcall_ext.features.surroundings cimport append_surroundings_features
from upcall_ext.features.sweep cimport append_curve_features, append_line_features
from upcall_ext.spectrogram.stft cimport BIN_COUNT
from upcall_ext.spectrogram.whitening cimport WINDOW_RADIUS, Spectrogram

cdef extern from * nogil:
    """
    static const char *const RIDGE_NAMES[] = {"falling", "free", "rising"};
    """
    const char **RIDGE_NAMES


cdef inline void append_full_features(
    FeatureRow *row, FeatureState *state, const Spectrogram *spectrogram, int64_t window
) noexcept nogil:
    cdef int64_t centre_column = window * state.step
    cdef Ridge ridges[3]  # Falling, free and rising.
    cdef int k, sweep = state.sweep
    cdef const Ridge *primary = &ridges[1 + sweep]
    for k in range(3):
        find_ridge(&ridges[k], &state.paths, spectrogram, centre_column, WINDOW_RADIUS,
                   get_move_costs(k - 1), CELL_PENALTY,
                   state.low if k != 1 or sweep == 0 else 0,
                   state.high if k != 1 or sweep == 0 else BIN_COUNT - 1)
    append_ridge_features(row, "ridge", spectrogram, centre_column, primary, state.bin_offset, True)
    row.family = "ridge"
    append_feature(row, "rise_lead", ridges[2].strength - ridges[0].strength)
    append_feature(row, "rise_ratio", (ridges[2].strength + 20) / (ridges[0].strength + 20))
    append_feature(
        row, "free_ratio",
        (ridges[1].strength + 20) / (max(ridges[0].strength, ridges[2].strength) + 20)
    )
    for k in range(3):
        if k != 1 + sweep:
            append_ridge_features(
                row, RIDGE_NAMES[k], spectrogram, centre_column, &ridges[k], state.bin_offset, False
            )
    append_endpoint_features(
        row, "tail", spectrogram, centre_column + primary.last - 3,
        primary.bins[WINDOW_RADIUS + primary.last]
    )
    append_endpoint_features(
        row, "head", spectrogram, centre_column + primary.first - 5,
        primary.bins[WINDOW_RADIUS + primary.first]
    )
    append_line_features(row, spectrogram, centre_column, primary.bins[WINDOW_RADIUS], sweep)
    append_curve_features(row, spectrogram, centre_column, sweep, state.low, state.high)
    append_band_features(row, spectrogram, centre_column)
    append_surroundings_features(row, state, window)

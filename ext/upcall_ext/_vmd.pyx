"""The iteration of variational mode decomposition (Dragomiretskiy and Zosso, 2014).

Each update scales a frequency bin by a real number, so a mode keeps the signal's phase. Iterating
on magnitudes is therefore exact, and a quarter of the work of complex, two-sided spectra.
"""

cdef enum:
    LANES = 32  # Sums run in this many fixed lanes, so that every processor adds in one order.

PADDING = LANES


cdef double update(
    float* mode,
    float* residual,
    const float* frequency,
    Py_ssize_t bins,
    float penalty,
    double* centre,
) noexcept nogil:
    """Refit one mode to what the others leave, and move its centre. Return its squared change."""
    cdef float energy[LANES]
    cdef float moment[LANES]
    cdef float change[LANES]
    cdef float origin = <float> centre[0]
    cdef float one = 1, offset, share, fitted, step
    cdef double total_energy = 0, total_moment = 0, total_change = 0
    cdef Py_ssize_t group, lane, i

    for lane in range(LANES):
        energy[lane] = moment[lane] = change[lane] = 0
    for group in range(bins // LANES):
        for lane in range(LANES):
            i = group * LANES + lane
            offset = frequency[i] - origin
            share = residual[i] + mode[i]
            fitted = share / (one + penalty * offset * offset)
            step = fitted - mode[i]
            mode[i] = fitted
            residual[i] = share - fitted
            energy[lane] += fitted * fitted
            moment[lane] += fitted * fitted * offset  # About the old centre, to keep its digits.
            change[lane] += step * step
    for lane in range(LANES):
        total_energy += energy[lane]
        total_moment += moment[lane]
        total_change += change[lane]
    if total_energy > 0:
        centre[0] = origin + total_moment / total_energy
    return total_change


def iterate(
    float[:, ::1] modes,
    float[::1] residual,
    const float[::1] frequency,
    double[::1] centres,
    float penalty,
    int iterations,
    double tolerance,
):
    """Move magnitude from `residual` into `modes`, in place, until they change by under `tolerance`."""
    cdef Py_ssize_t k, bins = residual.shape[0]
    cdef double change
    with nogil:
        for _ in range(iterations):
            change = 0
            for k in range(modes.shape[0]):
                change += update(
                    &modes[k, 0], &residual[0], &frequency[0], bins, penalty, &centres[k]
                )
            if change < tolerance:
                break

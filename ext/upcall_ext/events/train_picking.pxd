# Turn windows into pulse train candidates. Trains are delimited by their modulation power, because
# the margin saturates and shows no dip between two trains that overlap.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from upcall_ext.events.measurement cimport Candidate
from upcall_ext.events.peak_picking cimport PeakPicker, get_slot, get_smoothed_margin, is_peak

cdef extern from *:
    """
    #define MIN_POWER_FRACTION 0.65f
    """
    const float MIN_POWER_FRACTION  # A train lasts while it has this fraction of its peak power.


cdef inline Candidate *select_train_peak(
    PeakPicker *picker, const PeakPicker *powers, int64_t window
) noexcept nogil:
    """Return an unmeasured candidate if `window` is a peak of `powers` with `min_margin`."""
    cdef Candidate *candidate = &picker.candidates[get_slot(window)]
    cdef float margin = get_smoothed_margin(picker, window)
    candidate.margin = -INFINITY
    if margin < picker.min_margin or not is_peak(powers, window, 0):
        return NULL
    candidate.window, candidate.margin = window, margin
    return candidate


cdef inline const Candidate *get_prominent_train(
    PeakPicker *picker, const PeakPicker *powers, int64_t window
) noexcept nogil:
    """Return the candidate at `window` with its span, or NULL if the span holds a higher power."""
    cdef Candidate *candidate = &picker.candidates[get_slot(window)]
    cdef float power, peak_power = get_smoothed_margin(powers, window)
    cdef int extents[2]
    cdef int side, d
    if candidate.margin == -INFINITY:
        return NULL
    for side in range(2):
        extents[side] = 0
        for d in range(1, picker.overlap + 1):
            power = get_smoothed_margin(powers, window + (d if side else -d))
            if power > peak_power or (power == peak_power and not side):
                return NULL
            if power < MIN_POWER_FRACTION * peak_power:
                break
            extents[side] = d
    candidate.start = -(extents[0] + <float>0.5) * picker.step
    candidate.end = (extents[1] + <float>0.5) * picker.step
    return candidate

# Turn window margins into candidates: smoothing, peak picking and overlap suppression.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from upcall_ext.common.arrays cimport fill_array
from upcall_ext.events.measurement cimport Candidate

cdef enum:
    PEAK_BUFFER_LENGTH = 256  # Windows. A power of two above 2 * (spacing + overlap).
    INVALID_MARGIN = -30  # The margin of a window whose centre column is invalid.

cdef struct PeakPicker:
    float min_margin, smoothing
    bint separates_overlaps
    int step
    int spacing  # A peak is the maximum within this many windows.
    int overlap  # Candidates further apart than this many windows cannot overlap.
    float margins[PEAK_BUFFER_LENGTH]
    float smoothed[PEAK_BUFFER_LENGTH]
    Candidate candidates[PEAK_BUFFER_LENGTH]  # The margin is -infinity where there is none.


cdef inline int get_slot(int64_t window) noexcept nogil:
    return window & (PEAK_BUFFER_LENGTH - 1)


cdef inline void reset_peak_picker(PeakPicker *picker) noexcept nogil:
    cdef int i
    fill_array(picker.margins, PEAK_BUFFER_LENGTH, INVALID_MARGIN)
    fill_array(picker.smoothed, PEAK_BUFFER_LENGTH, INVALID_MARGIN)
    for i in range(PEAK_BUFFER_LENGTH):
        picker.candidates[i].margin = -INFINITY


cdef inline void append_margin(PeakPicker *picker, int64_t window, float margin) noexcept nogil:
    """Store the margin of `window`, and smooth that of the previous window."""
    cdef float previous = picker.margins[get_slot(window - 2)]
    cdef float current = picker.margins[get_slot(window - 1)]
    picker.margins[get_slot(window)] = margin
    if current != <float>INVALID_MARGIN:  # An invalid neighbour must not lower the margin.
        previous = current if previous == <float>INVALID_MARGIN else previous
        margin = current if margin == <float>INVALID_MARGIN else margin
        current += picker.smoothing * (previous + margin - 2 * current)
    picker.smoothed[get_slot(window - 1)] = current


cdef inline float get_smoothed_margin(const PeakPicker *picker, int64_t window) noexcept nogil:
    return picker.smoothed[get_slot(window)]


cdef inline bint is_peak(const PeakPicker *picker, int64_t window, float min_margin) noexcept nogil:
    cdef float margin = get_smoothed_margin(picker, window)
    cdef int d
    if margin < min_margin or margin == <float>INVALID_MARGIN:
        return False
    for d in range(1, picker.spacing + 1):
        if (
            picker.smoothed[get_slot(window - d)] >= margin
            or picker.smoothed[get_slot(window + d)] > margin
        ):
            return False
    return True


cdef inline Candidate *select_peak(PeakPicker *picker, int64_t window) noexcept nogil:
    """Return an unmeasured candidate if `window` is a peak of at least `min_margin`, else NULL."""
    cdef Candidate *candidate = &picker.candidates[get_slot(window)]
    candidate.margin = -INFINITY
    if not is_peak(picker, window, picker.min_margin):
        return NULL
    candidate.window, candidate.margin = window, get_smoothed_margin(picker, window)
    return candidate


cdef inline bint is_separate_call(const PeakPicker *picker, int64_t window, int offset) noexcept nogil:
    """Return whether a confident peak is parted by a dip from the one `offset` windows away."""
    cdef float margin = get_smoothed_margin(picker, window)
    cdef int d
    if picker.separates_overlaps and margin > 0:
        for d in range(min(offset, 0) + 1, max(offset, 0)):
            if picker.margins[get_slot(window + d)] < margin - <float>0.5:
                return True
    return False


cdef inline const Candidate *get_unsuppressed_candidate(
    const PeakPicker *picker, int64_t window
) noexcept nogil:
    """Return the candidate at `window`, or NULL if none or a better one covers over half of it."""
    cdef const Candidate *candidate = &picker.candidates[get_slot(window)]
    cdef const Candidate *other
    cdef float intersection
    cdef int d, shift
    if candidate.margin == -INFINITY:
        return NULL
    for d in range(-picker.overlap, picker.overlap + 1):
        other = &picker.candidates[get_slot(window + d)]
        shift = d * picker.step
        if other.margin > candidate.margin or (d < 0 and other.margin == candidate.margin):
            intersection = (
                min(candidate.end, other.end + shift) - max(candidate.start, other.start + shift)
            )
            if (
                2 * intersection > candidate.end - candidate.start
                and not is_separate_call(picker, window, d)
            ):
                return NULL
    return candidate

"""The four moments of overlapping frames, reading each sample once."""

from upcall_ext.common.arrays cimport allocate_aligned
from upcall_ext.common.moments cimport (
    CentralSums, Moments, accumulate_sums, compute_moments, make_empty_sums, merge_sums, sample_t,
)


def compute_framed_moments(
    const sample_t[::1] samples, Py_ssize_t frame, Py_ssize_t hop, double[:, ::1] out
):
    """Fill each row of `out` with one frame's mean, deviation, skewness and kurtosis.

    A frame is some whole hops and the head of the next. Its hops are split between a group whose
    tails were merged in advance and a running sum of those since, so that a frame costs the same
    few merges however much frames overlap, and nothing is ever subtracted.
    """
    cdef Py_ssize_t hop_count = frame // hop, remainder = frame % hop, row, i, slot
    cdef list allocations = []
    cdef CentralSums *group = <CentralSums *>allocate_aligned(
        allocations, (hop_count + 1) * sizeof(CentralSums)
    )
    cdef CentralSums head, recent = make_empty_sums()
    cdef Moments *rows = <Moments *>&out[0, 0]
    cdef const sample_t *x = &samples[0]
    with nogil:
        for i in range(hop_count):
            group[i] = accumulate_sums(x + i * hop, hop)
        for row in range(out.shape[0]):
            head = accumulate_sums(x + (row + hop_count) * hop, remainder)
            if hop_count == 0:
                rows[row] = compute_moments(head)
                continue
            slot = row % hop_count
            if slot == 0:
                for i in range(hop_count - 2, -1, -1):
                    group[i] = merge_sums(group[i], group[i + 1])
                recent = make_empty_sums()
            rows[row] = compute_moments(merge_sums(merge_sums(group[slot], recent), head))
            if row + 1 < out.shape[0]:
                group[slot] = merge_sums(
                    head, accumulate_sums(x + (row + hop_count) * hop + remainder, hop - remainder)
                )
                recent = merge_sums(recent, group[slot])

# The power in a band, summed over blocks of columns that are aligned to the absolute column index.

from libc.stdint cimport int64_t
from libc.stdlib cimport realloc

from upcall_ext.common.simd cimport LANES, vf, vload, vset, vstore
from upcall_ext.spectrogram.stft cimport BIN_COUNT, Stft

cdef struct PowerBlock:  # Doubles only, so that the caller reads blocks as rows of an array.
    double index, power_sum, column_count  # Over its valid columns.

cdef struct BandPower:
    float weights[BIN_COUNT]
    int first_bin, stop_bin  # The bins whose weight is not zero.
    int block_columns, remaining_columns
    float frame_powers[8]  # Of the last LANES frames.
    PowerBlock current
    PowerBlock *blocks
    Py_ssize_t block_count, capacity


cdef inline void reset_band_power(BandPower *band, int64_t column) noexcept nogil:
    band.current = PowerBlock(column // band.block_columns, 0, 0)
    band.remaining_columns = band.block_columns - column % band.block_columns


cdef inline void compute_frame_powers(BandPower *band, const Stft *stft) noexcept nogil:
    cdef vf total = vset(0)
    cdef int b
    for b in range(band.first_bin, band.stop_bin):
        total = total + vload(stft.bin_powers + b * LANES) * vset(band.weights[b])
    vstore(band.frame_powers, total)


cdef inline int accumulate_frame(BandPower *band, int lane, bint is_valid) except -1 nogil:
    if is_valid:
        band.current.power_sum += band.frame_powers[lane]
        band.current.column_count += 1
    band.remaining_columns -= 1
    return 0 if band.remaining_columns else close_block(band)


cdef inline int close_block(BandPower *band) except -1 nogil:
    """Store the current block, unless it has no valid column, and start the next."""
    cdef void *blocks
    if band.current.column_count:
        if band.block_count == band.capacity:
            blocks = realloc(band.blocks, (2 * band.capacity + 64) * sizeof(PowerBlock))
            if not blocks:
                raise MemoryError()
            band.blocks, band.capacity = <PowerBlock *>blocks, 2 * band.capacity + 64
        band.blocks[band.block_count] = band.current
        band.block_count += 1
    band.current = PowerBlock(band.current.index + 1, 0, 0)
    band.remaining_columns = band.block_columns
    return 0

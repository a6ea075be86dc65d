# The short-time Fourier transform: BIN_COUNT levels in dB per frame, one frame per vector lane.

from libc.math cimport M_PI, cos, sin
from libc.string cimport memset

from upcall_ext.common.arrays cimport allocate_aligned
from upcall_ext.common.simd cimport (
    LANES, vexponent, vf, vgather4, vmantissa, vscatter4, vset, vstore,
)

cdef enum:
    BIN_COUNT = 48

cdef struct Complex:
    vf re, im

cdef struct FftLine:  # What one FFT line of the real signal needs from the half-length complex FFT.
    int index, mirror_index
    float cos, sin
    float leak_re, leak_im  # Of a constant signal into this line, relative to line 0.

cdef struct Stft:
    int frame, hop, complex_size, pool
    float *window
    float *twiddles  # Cosine and sine of each of the `complex_size` roots of unity.
    FftLine *lines
    Complex *work
    float *bin_powers  # Of the last LANES frames: one vector per bin.


cdef inline int reverse_bits(int value, int size) noexcept:
    cdef int result = 0
    while size > 1:
        result, value, size = 2 * result + (value & 1), value >> 1, size >> 1
    return result


cdef inline int init_stft(Stft *stft, parameters, list allocations) except -1:
    cdef int n, k, size = parameters.fft_size, first = parameters.first_line
    cdef double angle
    stft.frame, stft.hop = parameters.frame_samples, parameters.hop_samples
    stft.complex_size, stft.pool = size // 2, parameters.lines_per_bin
    stft.window = <float *>allocate_aligned(allocations, 4 * stft.frame)
    stft.twiddles = <float *>allocate_aligned(allocations, 8 * stft.complex_size)
    stft.lines = <FftLine *>allocate_aligned(allocations, BIN_COUNT * stft.pool * sizeof(FftLine))
    stft.work = <Complex *>allocate_aligned(allocations, stft.complex_size * sizeof(Complex))
    stft.bin_powers = <float *>allocate_aligned(allocations, BIN_COUNT * sizeof(vf))
    for n in range(stft.frame):
        stft.window[n] = 0.5 - 0.5 * cos(2 * M_PI * n / stft.frame)
    for n in range(stft.complex_size):
        stft.twiddles[2 * n] = cos(2 * M_PI * n / stft.complex_size)
        stft.twiddles[2 * n + 1] = -sin(2 * M_PI * n / stft.complex_size)
    for n in range(BIN_COUNT * stft.pool):
        k = first + n
        angle = 2 * M_PI * k / size
        stft.lines[n] = FftLine(
            reverse_bits(k % stft.complex_size, stft.complex_size),
            reverse_bits((stft.complex_size - k) % stft.complex_size, stft.complex_size),
            cos(angle), -sin(angle),
            compute_hann_response(<double>k * stft.frame / size) * cos(angle * stft.frame / 2),
            -compute_hann_response(<double>k * stft.frame / size) * sin(angle * stft.frame / 2),
        )
    return 0


cdef inline double compute_hann_response(double cycles) noexcept:
    """Return the Hann window's response at this many cycles per frame, relative to DC."""
    if cycles == <int>cycles:
        return 0.5 if cycles == 1 else 0
    return sin(M_PI * cycles) / (M_PI * cycles * (1 - cycles * cycles))


cdef inline Complex apply_twiddle(vf re, vf im, const float *twiddle) noexcept nogil:
    cdef vf c = vset(twiddle[0]), stft = vset(twiddle[1])
    return Complex(re * c - im * stft, re * stft + im * c)


cdef inline void apply_butterfly(
    Complex *z, int stride, const float *twiddles, int twiddle_index
) noexcept nogil:
    """Two radix-2 steps of decimation in frequency at once."""
    cdef Complex a = z[0], b = z[stride], c = z[2 * stride], d = z[3 * stride]
    cdef Complex p = Complex(a.re + c.re, a.im + c.im), q = Complex(b.re + d.re, b.im + d.im)
    cdef Complex r = Complex(a.re - c.re, a.im - c.im), t = Complex(b.im - d.im, d.re - b.re)
    z[0] = Complex(p.re + q.re, p.im + q.im)
    if twiddle_index == 0:
        z[stride] = Complex(p.re - q.re, p.im - q.im)
        z[2 * stride] = Complex(r.re + t.re, r.im + t.im)
        z[3 * stride] = Complex(r.re - t.re, r.im - t.im)
    else:
        z[stride] = apply_twiddle(p.re - q.re, p.im - q.im, twiddles + 4 * twiddle_index)
        z[2 * stride] = apply_twiddle(r.re + t.re, r.im + t.im, twiddles + 2 * twiddle_index)
        z[3 * stride] = apply_twiddle(r.re - t.re, r.im - t.im, twiddles + 6 * twiddle_index)


cdef inline void compute_fft(
    Complex *z, int size, const float *twiddles, int twiddle_stride
) noexcept nogil:
    """Transform in place, into bit-reversed order. Depth first, to stay in the cache."""
    cdef int k, stride = size // 4
    cdef Complex a, b
    for k in range(stride):
        apply_butterfly(z + k, stride, twiddles, k * twiddle_stride)
    if stride == 2:
        for k in range(4):
            a, b = z[2 * k], z[2 * k + 1]
            z[2 * k] = Complex(a.re + b.re, a.im + b.im)
            z[2 * k + 1] = Complex(a.re - b.re, a.im - b.im)
    elif stride == 4:
        for k in range(4):
            apply_butterfly(z + 4 * k, 1, twiddles, 0)
    else:
        for k in range(4):
            compute_fft(z + k * stride, stride, twiddles, 4 * twiddle_stride)


cdef inline vf convert_power_to_db(vf power) noexcept nogil:
    """Compute 10 log10, to 1e-4 dB, by a polynomial: libm's bits differ between processors."""
    cdef vf x = vmantissa(power) - vset(1)
    cdef vf y = vset(-0.19440832) + x * vset(0.04587895)
    y = vset(1.44182550) + x * (vset(-0.70867891) + x * (vset(0.41541119) + x * y))
    return (vexponent(power) + x * y) * vset(3.0103)


cdef inline void compute_levels(
    Stft *stft, const float *samples, float *db, float *powers
) noexcept nogil:
    """Write the levels of LANES frames to `db`, one row each, and their total power to `powers`.

    That power is zero for digital silence and not finite if a sample was not.
    """
    cdef vf x[4]
    cdef vf pivot, mean, power, re, im, odd_re, odd_im, total = vset(0)
    cdef Complex a, b
    cdef Complex *z = stft.work
    cdef const float *window = stft.window
    cdef const FftLine *line = stft.lines
    cdef int n, k, pooled, hop = stft.hop, pool = stft.pool
    vgather4(samples + stft.frame // 2, hop, x)
    pivot = x[0]  # Subtracted first, so that a DC offset costs no precision.
    for n in range(stft.frame // 4):
        vgather4(samples + 4 * n, hop, x)
        for k in range(4):
            x[k] = (x[k] - pivot) * vset(window[4 * n + k])
        z[2 * n], z[2 * n + 1] = Complex(x[0], x[1]), Complex(x[2], x[3])
    memset(z + stft.frame // 2, 0, (stft.complex_size - stft.frame // 2) * sizeof(Complex))
    compute_fft(z, stft.complex_size, stft.twiddles, 1)
    mean = vset(2) * (z[0].re + z[0].im)
    for n in range(BIN_COUNT // 4):
        for k in range(4):
            power = vset(0)
            for pooled in range(pool):
                a, b = z[line.index], z[line.mirror_index]
                odd_re, odd_im = a.im + b.im, b.re - a.re
                re = a.re + b.re + odd_re * vset(line.cos) - odd_im * vset(line.sin)
                im = a.im - b.im + odd_re * vset(line.sin) + odd_im * vset(line.cos)
                re, im = re - mean * vset(line.leak_re), im - mean * vset(line.leak_im)
                power = power + re * re + im * im
                line += 1
            total = total + power
            vstore(stft.bin_powers + (4 * n + k) * LANES, power)
            x[k] = convert_power_to_db(power + vset(1e-30))
        vscatter4(db + 4 * n, BIN_COUNT, x)
    vstore(powers, total)

/* SIMD vectors of the native width. Every helper works lane by lane or only moves data,
   so results do not depend on the width. */
#include <stdint.h>
#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#ifdef __AVX2__
#define LANES 8
#define IN_FOURS(a, b, c, d) LANE(a), LANE(b), LANE(c), LANE(d), LANE(a) + 4, LANE(b) + 4, LANE(c) + 4, LANE(d) + 4
#else
#define LANES 4
#define IN_FOURS(a, b, c, d) LANE(a), LANE(b), LANE(c), LANE(d)
#endif
#define LANE(i) ((i) % 4 + (i) / 4 * LANES)

typedef float vf __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t vi __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#ifdef __clang__
#define SHUFFLE(x, y, ...) __builtin_shufflevector(x, y, IN_FOURS(__VA_ARGS__))
#else
#define SHUFFLE(x, y, ...) __builtin_shuffle(x, y, (vi){IN_FOURS(__VA_ARGS__)})
#endif

static inline vf vload(const float *p) { return *(const vf *)p; }
static inline void vstore(float *p, vf x) { *(vf *)p = x; }
static inline vf vset(float x) { return x - (vf){0}; }

/* Vectors of LANES / 2 doubles, and eight adjacent samples as such vectors. */
typedef double vd __attribute__((vector_size(4 * LANES), aligned(8), may_alias));
static inline vd vdouble(double x) { return x - (vd){0}; }
static inline double vlane(vd x, int lane) { return x[lane]; }

static inline void widen_floats(const float *p, vd *v)
{
#ifdef __AVX2__
    for (int k = 0; k < 2; k++) v[k] = _mm256_cvtps_pd(_mm_loadu_ps(p + 4 * k));
#elif defined(__aarch64__)
    for (int k = 0; k < 4; k++) v[k] = vcvt_f64_f32(vld1_f32(p + 2 * k));
#else
    for (int k = 0; k < 4; k++) v[k] = (vd){p[2 * k], p[2 * k + 1]};
#endif
}

static inline void widen_int16s(const int16_t *p, vd *v)
{
#ifdef __AVX2__
    for (int k = 0; k < 2; k++) v[k] = _mm256_cvtepi32_pd(_mm_cvtepi16_epi32(_mm_loadu_si64(p + 4 * k)));
#elif defined(__aarch64__)
    for (int k = 0; k < 2; k++) {
        float32x4_t x = vcvtq_f32_s32(vmovl_s16(vld1_s16(p + 4 * k)));
        v[2 * k] = vcvt_f64_f32(vget_low_f32(x)), v[2 * k + 1] = vcvt_high_f64_f32(x);
    }
#else
    for (int k = 0; k < 4; k++) v[k] = (vd){p[2 * k], p[2 * k + 1]};
#endif
}

/* Four packed little-endian 24-bit samples as floats in [-1, 1). It reads 16 bytes. */
static inline void widen_int24s(const uint8_t *p, float *out)
{
    typedef uint8_t bytes __attribute__((vector_size(16), aligned(1), may_alias));
    typedef int32_t words __attribute__((vector_size(16)));
    typedef float floats __attribute__((vector_size(16), aligned(4), may_alias));
    bytes x = *(const bytes *)p;
    x = (bytes){x[0], x[0], x[1], x[2], x[3], x[3], x[4], x[5],
                x[6], x[6], x[7], x[8], x[9], x[9], x[10], x[11]};
    *(floats *)out = __builtin_convertvector((words)x >> 8, floats) * 0x1p-23f;
}

/* Neither takes NaN, on which the instruction sets differ. */
#ifdef __AVX2__
#define vmax _mm256_max_ps
#define vmin _mm256_min_ps
#elif defined(__x86_64__)
#define vmax _mm_max_ps
#define vmin _mm_min_ps
#elif defined(__aarch64__)
#define vmax vmaxq_f32
#define vmin vminq_f32
#else
static inline vf vmax(vf x, vf y) { vi m = x > y; return (vf)(((vi)x & m) | ((vi)y & ~m)); }
static inline vf vmin(vf x, vf y) { return -vmax(-x, -y); }
#endif

/* x = mantissa * 2 ** exponent, with the mantissa in [1, 2), for positive x. */
static inline vf vexponent(vf x) { return __builtin_convertvector(((vi)x >> 23) - 127, vf); }
static inline vf vmantissa(vf x) { return (vf)(((vi)x & 0x7fffff) | 0x3f800000); }

static inline void vtranspose(vf *v)
{
    vf a = SHUFFLE(v[0], v[1], 0, 4, 1, 5), b = SHUFFLE(v[0], v[1], 2, 6, 3, 7);
    vf c = SHUFFLE(v[2], v[3], 0, 4, 1, 5), d = SHUFFLE(v[2], v[3], 2, 6, 3, 7);
    v[0] = SHUFFLE(a, c, 0, 1, 4, 5), v[1] = SHUFFLE(a, c, 2, 3, 6, 7);
    v[2] = SHUFFLE(b, d, 0, 1, 4, 5), v[3] = SHUFFLE(b, d, 2, 3, 6, 7);
}

/* v[k][lane] = p[lane * stride + k] for k below 4. */
static inline void vgather4(const float *p, intptr_t stride, vf *v)
{
    for (int k = 0; k < 4; k++)
#ifdef __AVX2__
        v[k] = _mm256_set_m128(_mm_loadu_ps(p + (k + 4) * stride), _mm_loadu_ps(p + k * stride));
#else
        v[k] = vload(p + k * stride);
#endif
    vtranspose(v);
}

/* The inverse of vgather4. It overwrites v. */
static inline void vscatter4(float *p, intptr_t stride, vf *v)
{
    vtranspose(v);
    for (int k = 0; k < 4; k++) {
#ifdef __AVX2__
        _mm_storeu_ps(p + k * stride, _mm256_castps256_ps128(v[k]));
        _mm_storeu_ps(p + (k + 4) * stride, _mm256_extractf128_ps(v[k], 1));
#else
        vstore(p + k * stride, v[k]);
#endif
    }
}

/* Of eight floats, always as ((0, 4), (2, 6)), ((1, 5), (3, 7)). */
typedef float v4 __attribute__((vector_size(16), aligned(4), may_alias));
static inline float sum8(const float *p)
{
    v4 x = *(const v4 *)p + *(const v4 *)(p + 4);
    return (x[0] + x[2]) + (x[1] + x[3]);
}

static inline float max8(const float *p)
{
    vf x = vload(p);
#ifdef __AVX2__
    x = vmax(x, _mm256_permute2f128_ps(x, x, 1));
#else
    x = vmax(x, vload(p + 4));
#endif
    x = vmax(x, SHUFFLE(x, x, 2, 3, 0, 1));
    return vmax(x, SHUFFLE(x, x, 1, 0, 3, 2))[0];
}

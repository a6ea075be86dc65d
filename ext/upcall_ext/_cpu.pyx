cdef extern from *:
    """
    #ifdef __x86_64__
    #define HAS_AVX2 __builtin_cpu_supports("avx2")
    #else
    #define HAS_AVX2 0
    #endif
    """
    bint HAS_AVX2

has_avx2 = HAS_AVX2 != 0

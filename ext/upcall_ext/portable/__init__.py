"""The kernels as built for any processor of this architecture (SSE2, NEON)."""

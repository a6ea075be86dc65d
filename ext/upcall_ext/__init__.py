"""Cython kernels. They compute; they do no I/O."""

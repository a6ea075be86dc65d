"""Utilities that the other packages share. Nothing here imports NumPy."""

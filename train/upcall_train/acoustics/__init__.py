"""Measurements of labelled calls."""

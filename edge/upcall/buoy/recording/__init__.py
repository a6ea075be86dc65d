"""Continuous recording to FLAC. It is imported only if `record_rate_hz` is set."""

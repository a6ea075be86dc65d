"""Audio levels, system metrics and faults."""

"""The event type, its records and its output formats."""

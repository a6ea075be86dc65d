"""The unattended runtime: audio capture, detection, the log and the STATE directory."""

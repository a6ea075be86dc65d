"""Audio sources: a file, a pipe or a sound card."""

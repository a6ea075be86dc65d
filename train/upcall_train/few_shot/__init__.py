"""Train a detector from a few example clips and unlabelled audio."""

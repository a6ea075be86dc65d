"""The paper's experiments, on any labelled recordings. The entry point is `run.study`."""

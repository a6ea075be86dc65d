"""Labelled recordings."""

from upcall_train.dataset.loader import Dataset, LabelledRecording, load_dataset

__all__ = ["Dataset", "LabelledRecording", "load_dataset"]

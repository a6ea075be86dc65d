"""Read and write label files: Raven, Audacity, delimited text and .xlsx."""

from upcall_train.labels.label import NOISE, UNNAMED, Label, LabelOptions
from upcall_train.labels.reader import read_labels
from upcall_train.labels.writer import write_labels, write_reviewed

__all__ = [
    "NOISE",
    "UNNAMED",
    "Label",
    "LabelOptions",
    "read_labels",
    "write_labels",
    "write_reviewed",
]

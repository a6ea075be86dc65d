"""Review detections in a browser and export the verdicts as labels."""

from upcall_train.results import Verdict
from upcall_train.review.label_export import export_labels
from upcall_train.review.opening import open_review
from upcall_train.review.session import ReviewSession

__all__ = ["ReviewSession", "Verdict", "export_labels", "open_review"]

"""Detections, verdicts and effort from any source, as columnar tables."""

from upcall_train.results.loader import Results, open_source, read_results
from upcall_train.results.verdict_store import Verdict

__all__ = ["Results", "Verdict", "open_source", "read_results"]

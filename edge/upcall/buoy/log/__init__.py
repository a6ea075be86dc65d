"""The detection log."""

from upcall.buoy.log.reader import Log

__all__ = ["Log"]

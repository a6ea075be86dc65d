"""Presence by site, class and period, from scans, buoy logs and shore output."""

from upcall_train.presence.calls import number_calls
from upcall_train.presence.sites import assign_sites
from upcall_train.presence.summary import Presence, compute_presence

__all__ = ["Presence", "assign_sites", "compute_presence", "number_calls"]

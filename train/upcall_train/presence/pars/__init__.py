"""Files for NOAA's Passive Acoustic Reporting System (PARS), version 1.0."""

from upcall_train.presence.pars.export import write_pars

__all__ = ["write_pars"]

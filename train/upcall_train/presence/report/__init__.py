"""The presence report, and its figures as Matplotlib figures."""

from upcall_train.presence.report.calendar import plot_calendar
from upcall_train.presence.report.confirmation import plot_confirmation
from upcall_train.presence.report.diel import plot_diel
from upcall_train.presence.report.noise import plot_noise
from upcall_train.presence.report.page import write_report

__all__ = ["plot_calendar", "plot_confirmation", "plot_diel", "plot_noise", "write_report"]

"""Presence by period: effort, distinct calls, and the rule that turns verdicts into a result."""

from upcall.presence.periods import (
    CallInterval,
    EffortInterval,
    PeriodSummary,
    compute_presence,
    match_calls,
    sum_by_period,
)
from upcall.presence.rules import Result, Rules, decide_result, get_min_confirmed

__all__ = [
    "CallInterval",
    "EffortInterval",
    "PeriodSummary",
    "Result",
    "Rules",
    "compute_presence",
    "decide_result",
    "get_min_confirmed",
    "match_calls",
    "sum_by_period",
]

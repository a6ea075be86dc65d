"""The rule that turns one period's effort and verdicts into a result."""

from collections.abc import Mapping
from enum import StrEnum

from upcall.errors import UpcallError

# The confirmed calls that make a period `detected`, by label. The key "" is for all other labels.
type Rules = Mapping[str, int]

DEFAULT_RULES: Rules = {"": 3, "humpback": 1, "fin": 4}


class Result(StrEnum):
    DETECTED = "detected"
    POSSIBLY_DETECTED = "possibly_detected"
    NOT_DETECTED = "not_detected"
    UNREVIEWED = "unreviewed"
    NOT_AVAILABLE = "not_available"


def get_min_confirmed(label: str, rules: Rules | None = None) -> int:
    """Return the confirmed calls that `label` needs. `rules` override DEFAULT_RULES."""
    effective = rules if rules and "" in rules else {**DEFAULT_RULES, **(rules or {})}
    min_confirmed = effective.get(label, effective[""])
    if min_confirmed < 1:
        raise UpcallError(f"the rule for {label!r} must be at least 1, got {min_confirmed}")
    return min_confirmed


def decide_result(
    min_confirmed: int,
    *,
    effort_s: float,
    confirmed_count: int,
    unsure_count: int,
    unjudged_count: int,
) -> Result:
    """Return a period's result, which is UNREVIEWED while further verdicts could change it.

    An unsure call rules out absence but never counts towards `min_confirmed`. A confirmed call
    shows presence even where the effort is unknown.
    """
    if confirmed_count >= min_confirmed:
        return Result.DETECTED
    if confirmed_count or unsure_count:
        can_meet_rule = confirmed_count + unjudged_count >= min_confirmed
        return Result.UNREVIEWED if can_meet_rule else Result.POSSIBLY_DETECTED
    if unjudged_count:
        return Result.UNREVIEWED
    return Result.NOT_DETECTED if effort_s > 0 else Result.NOT_AVAILABLE

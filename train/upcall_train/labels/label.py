"""The label record and the options of the label parser."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo

NOISE = "noise"
UNNAMED = "call"


@dataclass(frozen=True, slots=True)
class Label:
    """An annotated sound. Times are seconds from the start of `file`; `channel` is 1-based."""

    file: str
    start_s: float
    end_s: float
    low_hz: float | None = None
    high_hz: float | None = None
    label: str = UNNAMED
    channel: int | None = None


@dataclass(frozen=True)
class LabelOptions:
    """`columns` maps a field, such as "start", to a column's name or number, or to "none".

    `call_s` is the duration assigned to point labels, and `unnamed` is the class of calls with a
    blank label. `timezone` is the zone of recordings and labels that state none, and
    `label_timezone` replaces it for labels. `date_order` is "dmy", "mdy" or "ymd".
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None
    sheet: str | None = None
    call_s: float | None = None
    unnamed: str = UNNAMED
    timezone: tzinfo | None = None
    label_timezone: tzinfo | None = None
    date_order: str | None = None


DEFAULT_OPTIONS = LabelOptions()

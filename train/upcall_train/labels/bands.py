"""Parse frequency bounds, and resolve their unit."""

import re
from collections.abc import Sequence

from upcall.errors import LabelError
from upcall.tables.cells import Row
from upcall.tables.numbers import parse_number
from upcall_train.labels.recording_scope import RecordingScope
from upcall_train.labels.table import LabelTable

type Band = tuple[float | None, float | None]

_MIN_HIGH_HZ = 5.0  # No whale call lies entirely below this.
_MAX_HIGH_TO_RATE_RATIO = 5.0  # Above 0.5, for audio that was downsampled after labelling.
_SWEEP_NAME_PATTERN = re.compile("start|begin", re.IGNORECASE)


class BandParser:
    """Parses the bands of `rows`. A unit that the header does not state must fit the values."""

    def __init__(self, table: LabelTable, rows: Sequence[Row], scope: RecordingScope) -> None:
        self._table = table
        self._is_sweep = bool(_SWEEP_NAME_PATTERN.search(table.get_name("low")))
        name = table.get_name("high")
        if not name or "hz" in name.lower():
            return
        values = [
            value
            for row in rows[:: len(rows) // 1000 + 1]
            if (value := parse_number(table.get_cell(row, "high"), table.decimal_separator or "."))
            and value > 0
        ]
        if values and table.columns.scales["high"] == 1:
            if max(values) < _MIN_HIGH_HZ:
                self._set_scale(1000.0, f"{name!r} is read as kHz: it is at most {max(values):g}")
        elif values:
            rate_hz = scope.find_rate_hz(table.get_text(rows[0], "file"))
            if rate_hz and 1000 * min(values) > _MAX_HIGH_TO_RATE_RATIO * rate_hz:
                self._set_scale(1.0, f"{name!r} is read as Hz: the sample rate is {rate_hz} Hz")

    def _set_scale(self, scale: float, message: str) -> None:
        self._table.columns.scales.update(low=scale, high=scale)
        self._table.log_info(message)

    def parse_band(self, row: Row) -> Band:
        low_hz, high_hz = self._table.get_number(row, "low"), self._table.get_number(row, "high")
        if self._is_sweep and low_hz is not None and high_hz is not None and high_hz >= 0:
            low_hz, high_hz = sorted((low_hz, high_hz))
        return _validate_band(low_hz, high_hz)


def parse_audacity_band(table: LabelTable, row: Row) -> Band:
    band_hz = [parse_number(cell, table.decimal_separator) for cell in row.cells[1:] if cell]
    if len(band_hz) != 2 or None in band_hz:
        raise LabelError("a line that starts with \\ needs a low and a high frequency")
    return _validate_band(*band_hz)


def _validate_band(low_hz: float | None, high_hz: float | None) -> Band:
    low_hz, high_hz = (None if hz is None or hz < 0 else hz for hz in (low_hz, high_hz))
    if low_hz is None or high_hz is None or low_hz < high_hz:
        return low_hz, high_hz
    if low_hz > high_hz:
        raise LabelError(
            f"low ({low_hz:g} Hz) is above high ({high_hz:g} Hz): correct it, "
            "or pass --column low=NAME --column high=NAME, where NAME may be none"
        )
    return None, None

import logging
import sys

import pytest

from upcall.util import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_reports_remaining_time(monkeypatch, capsys, caplog, is_terminal):
    monkeypatch.setattr(progress, "_DISPLAY_DELAY_S", 0)
    monkeypatch.setattr(progress, "_MIN_LOG_INTERVAL_S", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    caplog.set_level(logging.INFO)
    meter = progress.Progress("Searching", 8, is_shown=True)
    meter.advance(2)
    meter.close()
    output = capsys.readouterr().err if is_terminal else caplog.text
    assert all(part in output for part in ("Searching", "25", "left"))

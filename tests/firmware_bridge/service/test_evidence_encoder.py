import numpy as np
import pytest

from upcall.events.event import Event
from upcall_bridge.service.evidence_encoder import encode_evidence


@pytest.mark.parametrize(
    ("rate_hz", "start_hz", "end_hz", "call_s"),
    [(2000, 100, 200, 1), (2000, 23, 18, 1), (50, 18, 17, 20), (48_000, 6000, 9000, 0.8)],
)
def test_sweep_is_decoded_at_its_time_and_frequency(rate_hz, start_hz, end_hz, call_s):
    lead_s = max(8, call_s)
    time_s = np.arange((2 * lead_s + call_s) * rate_hz) / rate_hz - lead_s
    phase = 2 * np.pi * (start_hz + (end_hz - start_hz) * time_s / call_s / 2) * time_s
    samples = np.random.default_rng(0).normal(50, 1, len(time_s))  # With a DC offset.
    samples += 4 * np.sin(phase) * (time_s >= 0) * (time_s < call_s)
    event = Event(100, 100 + call_s, *sorted((start_hz, end_hz)), "call", 0.9, 10)
    evidence = encode_evidence(samples, rate_hz, event, lead_s, 290)
    assert len(evidence.coded_levels) <= 290
    rows, columns = np.nonzero(np.array(evidence.decode_grid()) == 3)
    centre_s = (columns.mean() + 0.5) / evidence.column_count * evidence.duration_s - lead_s
    centre_hz = (rows.mean() + 0.5) / evidence.row_count * evidence.high_hz
    assert centre_s == pytest.approx(call_s / 2, rel=0.2)
    assert centre_hz == pytest.approx((start_hz + end_hz) / 2, rel=0.05)


@pytest.mark.parametrize("sample_count", [1, 5000])
def test_silence_gives_empty_grid(sample_count):
    event = Event(0, 1, 90, 210, "upcall", 0.9, 10)
    assert not np.any(encode_evidence(np.zeros(sample_count), 2000, event, 0, 290).decode_grid())

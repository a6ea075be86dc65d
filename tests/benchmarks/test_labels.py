"""Benchmark reading label and detection tables at two sizes."""

import time

import pytest

from upcall.events.event import Event
from upcall.events.writers import write_events
from upcall_train.dataset.detections import read_detections
from upcall_train.labels import read_labels

pytestmark = pytest.mark.benchmark(timer=time.process_time)


@pytest.mark.parametrize("rows", [10_000, 100_000])
@pytest.mark.parametrize(
    ("read", "name"), [(read_labels, "a.selections.txt"), (read_detections, "a.csv")]
)
def test_read(benchmark, tmp_path, read, name, rows):
    track = tuple(100.5 + 10 * point for point in range(8))
    events = (
        Event(n % 900, n % 900 + 1.25, 80, 200, "upcall", 0.9, 5, track, f"{n // 900}.wav")
        for n in range(rows)
    )
    write_events(events, tmp_path / name)
    assert len(benchmark.pedantic(read, (tmp_path / name,), rounds=2)) == rows

"""Batching of a pipe, with a simulated clock and a writer that runs during each wait."""

import fcntl
import os
from types import SimpleNamespace

import pytest

from upcall.buoy.capture import pipe
from upcall.buoy.capture.base import AudioFormat
from upcall.buoy.capture.interruptible_wait import InterruptibleWait


class PacedWriter:
    """Writes `write_bytes` every `period_s`. A write that would block raises BlockingIOError."""

    def __init__(self, descriptor, write_bytes, period_s, duration_s):
        self.now_s, self.written, self.wait_count = 0.0, bytearray(), 0
        self._descriptor, self._write_bytes, self._period_s = descriptor, write_bytes, period_s
        self.write_count, self._total_count = 0, round(duration_s / period_s)
        os.set_blocking(descriptor, False)

    def advance_clock(self, duration_s):
        self.wait_count += 1
        self.now_s += duration_s
        while self.write_count < min(self.now_s / self._period_s - 1 + 1e-6, self._total_count):
            data = bytes([self.write_count % 256]) * self._write_bytes
            assert os.write(self._descriptor, data) == len(data)
            self.written += data
            self.write_count += 1
            if self.write_count == self._total_count:
                os.close(self._descriptor)


@pytest.fixture
def read_paced_pipe(monkeypatch):
    def read_items(audio_format, write_bytes, speed=1, duration_s=40):
        """Return the writer, and (time since the last write, is_delayed) for each item."""
        read_end, write_end = os.pipe()
        period_s = write_bytes / audio_format.bytes_per_s / speed
        writer = PacedWriter(write_end, write_bytes, period_s, duration_s)
        real_select = pipe.select.select

        def wait_for_write(descriptors, *_):
            if not real_select(descriptors, [], [], 0)[0]:
                writer.advance_clock((writer.write_count + 1) * period_s - writer.now_s)
            return [descriptors]

        monkeypatch.setattr(pipe, "select", SimpleNamespace(select=wait_for_write))
        monkeypatch.setattr(pipe, "time", SimpleNamespace(monotonic=lambda: writer.now_s))
        monkeypatch.setattr(InterruptibleWait, "wait", lambda _, s: writer.advance_clock(s))
        source, received, items = pipe.PipeSource(read_end, audio_format), bytearray(), []
        for data in source:
            received += data
            items.append((writer.now_s - writer.write_count * period_s, source.is_delayed))
        os.close(read_end)
        assert received == writer.written
        return writer, items

    return read_items


def test_paced_audio_is_read_in_batches_with_periodic_exact_arrival_times(read_paced_pipe):
    writer, items = read_paced_pipe(AudioFormat(48_000, 1, "int16"), 11_000)
    assert writer.wait_count <= 20
    exact_ages_s = [age_s for age_s, is_delayed in items[:-1] if not is_delayed]
    assert exact_ages_s == pytest.approx([0] * 5, abs=1e-6)


@pytest.mark.parametrize("write_bytes", [256, 2052, 4100])
@pytest.mark.parametrize("can_enlarge", [True, False])
def test_writer_never_blocks_at_high_data_rates(
    read_paced_pipe, monkeypatch, write_bytes, can_enlarge
):
    if not can_enlarge:
        monkeypatch.setattr(fcntl, "F_SETPIPE_SZ", -1)
    writer, _ = read_paced_pipe(AudioFormat(384_000, 2, "int32"), write_bytes, duration_s=1)
    assert writer.wait_count < writer.write_count / 3


def test_writer_faster_than_real_time_is_read_without_delay(read_paced_pipe):
    _, items = read_paced_pipe(AudioFormat(48_000, 1, "int16"), 12_000, speed=4, duration_s=3)
    assert not any(is_delayed for _, is_delayed in items)


def test_interrupt_ends_one_wait_and_hangup_ends_all_but_a_write_ends_none():
    read_end, write_end = os.pipe()
    batch_wait = InterruptibleWait()
    batch_wait.watch_hangup(read_end)
    os.write(write_end, b"samples")
    batch_wait.interrupt()
    assert (batch_wait.wait(120), batch_wait.wait(0.01)) == (True, False)
    os.close(write_end)
    assert (batch_wait.wait(120), batch_wait.wait(120)) == (True, True)
    os.close(read_end)

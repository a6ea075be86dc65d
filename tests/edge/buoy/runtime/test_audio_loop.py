"""The audio loop, with a simulated clock."""

import io
from dataclasses import replace
from itertools import cycle, groupby, pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.audio import CALL_THRESHOLD, RATE_HZ, generate_audio, run_detector
from tests.support.buoy import FakeAudioSource, split_blocks
from tests.support.models import RIGHT_WHALE_MODEL
from upcall.buoy.clock import ClockOffset
from upcall.buoy.health.monitor import SystemHealth
from upcall.buoy.log.records import ClockStep, Detection, Effort, Fault, GapReason, Health
from upcall.buoy.runtime.audio_loop import AudioLoop
from upcall.buoy.runtime.config import RuntimeConfig
from upcall.buoy.settings import Settings
from upcall.events.levels import average_levels
from upcall.model.archive import load_model

MODEL = load_model(RIGHT_WHALE_MODEL)
BOOT_UTC_S = 1.8e9


class LoopHarness(FakeAudioSource):
    """`generate_items(harness)` yields the source's items and advances `now_s`."""

    def __init__(
        self, generate_items, rate_hz=RATE_HZ, channels=1, is_live=True, can_pause=False, **options
    ):
        super().__init__(generate_items(self), rate_hz, channels)
        self.now_s, self.records, self.is_paused, self._can_pause = 0.0, [], False, can_pause
        clock = (lambda: self.now_s) if is_live else None
        config, offset = RuntimeConfig(MODEL, Settings(**options)), ClockOffset(BOOT_UTC_S, False)
        self.loop = AudioLoop(
            self,
            config,
            offset,
            clock,
            self.records.extend,
            SystemHealth(),
            lambda _: self.loop.snapshot.config,
        )
        self.loop.run()
        for before, after in pairwise(self.select_records(Effort)):
            assert after.at.uptime_s == pytest.approx(before.at.uptime_s + before.duration_s)

    def set_paused(self, is_paused):
        self.is_paused = is_paused and self._can_pause
        return self._can_pause

    def yield_audio(self, samples, speed=1.0):
        for block in split_blocks(samples):
            self.now_s += 0.25 / speed
            yield block

    def yield_idle(self, duration_s, item=None):
        for _ in range(2 * duration_s):
            self.now_s += 0.5
            yield item

    def select_records(self, record_type):
        return [record for record in self.records if isinstance(record, record_type)]

    @property
    def events(self):
        return [detection.event for detection in self.select_records(Detection)]

    @property
    def effort(self):
        runs = groupby(self.select_records(Effort), lambda span: span.gap)
        return [(gap, round(sum(span.duration_s for span in spans), 2)) for gap, spans in runs]

    def collect_faults(self):
        return {fault for row in self.select_records(Health) for fault in row.faults}


@settings(max_examples=15)
@given(size=st.integers(7, 300_000))
def test_any_byte_chunking_matches_single_pass(audio, expected, size):
    data = audio.tobytes()
    harness = LoopHarness(
        lambda _: (data[n : n + size] for n in range(0, len(data), size)), is_live=False
    )
    assert harness.events == expected
    assert harness.effort == [(None, 120)]
    assert harness.collect_faults() == set()


def test_each_channel_is_scanned_and_one_dead_channel_is_a_fault_but_no_gap(audio, expected):
    stereo = np.stack([np.zeros_like(audio), audio], axis=1)
    harness = LoopHarness(lambda _: split_blocks(stereo), channels=2, is_live=False)
    assert harness.events == [replace(event, channel=2) for event in expected]
    assert harness.effort == [(None, 120)]
    assert {
        row.channel for row in harness.select_records(Health) if Fault.FLAT_LINE in row.faults
    } == {1}


@pytest.mark.parametrize("rate_hz", [RATE_HZ, 44_100])
def test_clip_contains_call_at_stated_offset(rate_hz):
    harness = LoopHarness(
        lambda _: split_blocks(generate_audio(30, [12], rate_hz), rate_hz // 4),
        rate_hz,
        is_live=False,
        threshold=CALL_THRESHOLD,
    )
    (event,), clip = harness.events, harness.select_records(Detection)[0].clip
    samples, clip_hz = soundfile.read(io.BytesIO(clip.flac))
    redetected = max(
        run_detector(RIGHT_WHALE_MODEL, samples, clip_hz, threshold=0),
        key=lambda event: event.score,
    )
    assert clip_hz == RATE_HZ
    assert event.start_s - clip.start_s == pytest.approx(8, abs=0.02)
    assert clip.start_s + len(samples) / clip_hz - event.end_s == pytest.approx(3, abs=0.02)
    assert redetected.start_s + clip.start_s == pytest.approx(event.start_s, abs=0.15)


def test_flat_line_is_not_effort_and_clipping_is_a_fault():
    samples = generate_audio(60)
    samples[20 * RATE_HZ : 35 * RATE_HZ] = 17
    samples[50 * RATE_HZ : 51 * RATE_HZ : 2] = 32767
    harness = LoopHarness(lambda _: split_blocks(samples), is_live=False)
    assert harness.effort == [(None, 20), (GapReason.FLAT_LINE, 15), (None, 25)]
    assert harness.collect_faults() == {Fault.FLAT_LINE, Fault.CLIPPING}
    assert harness.select_records(Health)[0].level_db == pytest.approx(
        20 * np.log10(300 / 32768), abs=0.2
    )


@pytest.mark.parametrize(
    ("item", "gap", "fault"),
    [
        (None, GapReason.STALLED, Fault.NO_AUDIO),
        (GapReason.NO_DEVICE, GapReason.NO_DEVICE, Fault.NO_AUDIO),
        (GapReason.DROPPED, GapReason.DROPPED, Fault.DROPPED_SAMPLES),
    ],
)
def test_interruption_is_logged_as_gap_and_later_times_are_correct(item, gap, fault):
    def generate_items(harness):
        yield from harness.yield_idle(30, GapReason.NO_DEVICE)
        yield from harness.yield_audio(generate_audio(20, [17]))
        yield from harness.yield_idle(700, item)
        yield from harness.yield_audio(generate_audio(20, [8]))

    harness = LoopHarness(generate_items, threshold=CALL_THRESHOLD)
    assert harness.effort == [(GapReason.NO_DEVICE, 30), (None, 20), (gap, 700), (None, 20)]
    times_s = [detection.at.utc_s - BOOT_UTC_S for detection in harness.select_records(Detection)]
    assert times_s == pytest.approx([47, 758], abs=0.4)
    assert fault in harness.collect_faults()


def test_unreported_sample_loss_is_detected_from_clock():
    def generate_items(harness):
        yield from harness.yield_audio(generate_audio(30))
        harness.now_s += 3
        yield from harness.yield_audio(generate_audio(60, [50]))

    harness = LoopHarness(generate_items, threshold=CALL_THRESHOLD)
    assert harness.effort[1] == (GapReason.DROPPED, pytest.approx(3, abs=0.05))
    assert harness.select_records(Detection)[0].at.uptime_s == pytest.approx(83, abs=0.4)


@pytest.mark.parametrize("is_polled", [False, True])
def test_paused_pipe_that_loses_no_samples_keeps_its_times(audio, expected, is_polled):
    def generate_items(harness):
        yield from harness.yield_audio(audio[: 30 * RATE_HZ])
        if is_polled:
            yield from harness.yield_idle(20)
        else:
            harness.now_s += 20
        yield from split_blocks(audio[30 * RATE_HZ : 50 * RATE_HZ])
        yield from harness.yield_audio(audio[50 * RATE_HZ :])

    harness = LoopHarness(generate_items)
    assert (harness.events, harness.effort) == (expected, [(None, 120)])
    last = harness.select_records(Detection)[-1]
    assert last.at.uptime_s == pytest.approx(last.event.start_s, abs=0.05)


def test_paused_pipe_that_loses_samples_logs_the_gap():
    def generate_items(harness):
        yield from harness.yield_audio(generate_audio(30))
        yield from harness.yield_idle(15)
        yield from harness.yield_audio(generate_audio(30, [10]))

    harness = LoopHarness(generate_items, threshold=CALL_THRESHOLD)
    assert harness.effort == [(None, 30), (GapReason.STALLED, 15), (None, 30)]
    assert harness.select_records(Detection)[0].at.uptime_s == pytest.approx(55, abs=0.4)


@pytest.mark.parametrize("speed", [3, 48 / 44.1, 0.5])
def test_wrong_sample_rate_is_measured_and_is_not_effort(speed):
    harness = LoopHarness(lambda harness: harness.yield_audio(generate_audio(200 * speed), speed))
    assert harness.loop.snapshot.measured_rate_hz == pytest.approx(RATE_HZ * speed, rel=0.001)
    assert Fault.WRONG_RATE in harness.collect_faults()
    assert harness.effort[-1][0] is GapReason.WRONG_RATE
    assert sum(duration_s for _, duration_s in harness.effort) == pytest.approx(200, abs=1)


@pytest.mark.parametrize("speed", [0.9997, 1.0003])
def test_sample_clock_error_does_not_cause_drift(speed):
    noise = generate_audio(600)

    def generate_items(harness):
        for _ in range(12):
            yield from harness.yield_audio(noise, speed)
        yield from harness.yield_audio(generate_audio(20, [5]), speed)

    harness = LoopHarness(generate_items)
    last = harness.select_records(Detection)[-1]
    assert last.at.uptime_s == pytest.approx(last.event.start_s / speed, abs=0.02)
    assert [gap for gap, _ in harness.effort if gap is not GapReason.STARTING] == [None]


def test_delayed_batches_change_neither_times_nor_measured_rate(audio, expected):
    def generate_items(harness):
        for index, block in enumerate(split_blocks(audio, 3 * RATE_HZ)):
            harness.is_delayed = index % 5 != 0
            harness.now_s = 3 * (index + 1) + harness.is_delayed * 0.01 * index
            yield block

    harness = LoopHarness(generate_items)
    assert (harness.events, harness.effort) == (expected, [(None, 120)])
    last = harness.select_records(Detection)[-1]
    assert last.at.uptime_s == pytest.approx(last.event.start_s, abs=1e-3)


@pytest.mark.parametrize("step_s", [-1e6, 1e6])
def test_clock_step_loses_and_reorders_nothing(audio, expected, step_s):
    def generate_items(harness):
        yield from harness.yield_audio(audio[: 60 * RATE_HZ])
        harness.loop.inbox.append(ClockOffset(BOOT_UTC_S + step_s, True))
        yield from harness.yield_audio(audio[60 * RATE_HZ :])

    harness = LoopHarness(generate_items)
    assert (harness.events, harness.effort) == (expected, [(None, 120)])
    assert harness.select_records(ClockStep)[-1].step_s == step_s
    last = harness.select_records(Detection)[-1]
    assert last.at.utc_s == pytest.approx(BOOT_UTC_S + step_s + last.event.start_s, abs=1e-3)


def test_duty_cycle_skips_audio_and_logs_gaps(audio):
    harness = LoopHarness(
        lambda _: split_blocks(audio, 70_000), is_live=False, listen_s=20, period_s=50
    )
    on, off = (None, 20), (GapReason.DUTY_CYCLE, 30)
    assert harness.effort == [on, off, on, off, on]
    assert harness.events == [
        event
        for start in range(0, len(audio), 50 * RATE_HZ)
        for event in run_detector(
            RIGHT_WHALE_MODEL, audio[start : start + 20 * RATE_HZ], start_sample=start
        )
    ]


def test_duty_cycle_pauses_capture_and_failure_to_resume_is_stall():
    def generate_items(harness):
        for _ in range(2):
            for block in split_blocks(generate_audio(30, [10])):
                if harness.is_paused:
                    break
                harness.now_s += 0.25
                yield block
            while harness.is_paused:
                harness.now_s += 0.25
                yield None
        yield from harness.yield_idle(10)

    harness = LoopHarness(
        generate_items, can_pause=True, threshold=CALL_THRESHOLD, listen_s=20, period_s=100
    )
    on, off = (None, 20), (GapReason.DUTY_CYCLE, 80)
    assert harness.effort == [on, off, on, off, (GapReason.STALLED, 10)]
    times_s = [detection.at.uptime_s for detection in harness.select_records(Detection)]
    assert times_s == pytest.approx([10, 110], abs=0.4)


@pytest.mark.parametrize(
    ("period_s", "expected_s"),
    [(50, [20, 30, 20, 30, 20]), (70, [0, 20, 20, 50, 20, 10]), (130, [0, 20, 20, 80])],
)
def test_aligned_duty_cycle_listens_at_multiples_of_period(audio, period_s, expected_s):
    harness = LoopHarness(
        lambda _: split_blocks(audio, 70_000),
        is_live=False,
        listen_s=20,
        period_s=period_s,
        align_duty_cycle=True,
    )
    gaps = cycle([None, GapReason.DUTY_CYCLE])
    assert harness.effort == [span for span in zip(gaps, expected_s, strict=False) if span[1]]


@pytest.mark.parametrize("can_pause", [False, True])
@pytest.mark.parametrize(("step_at_s", "step_s"), [(10, 3625), (10, -15), (30, 35), (30, -7)])
def test_aligned_duty_cycle_follows_clock_step(can_pause, step_at_s, step_s):
    def generate_items(harness):
        for block in split_blocks(generate_audio(200)):
            if harness.now_s == step_at_s:
                harness.loop.inbox.append(ClockOffset(BOOT_UTC_S + step_s, True))
            harness.now_s += 0.25
            yield None if harness.is_paused else block

    harness = LoopHarness(
        generate_items, can_pause=can_pause, listen_s=20, period_s=60, align_duty_cycle=True
    )
    spans = harness.select_records(Effort)
    for time_s in np.arange(step_at_s + 1.5, 199):
        span = next(span for span in reversed(spans) if span.at.uptime_s <= time_s)
        is_listening = (BOOT_UTC_S + step_s + time_s) % 60 < 20
        assert span.gap == (None if is_listening else GapReason.DUTY_CYCLE), time_s


@pytest.mark.parametrize("swap_s", [1, *range(34, 46)])
def test_model_swap_neither_drops_nor_repeats_calls(audio, expected, other_model, swap_s):
    def generate_items(harness):
        yield from harness.yield_audio(audio[: swap_s * RATE_HZ])
        harness.loop.inbox.append(RuntimeConfig(other_model, Settings(threshold=MODEL.thresholds)))
        yield from harness.yield_audio(audio[swap_s * RATE_HZ :])

    harness = LoopHarness(generate_items)
    assert (harness.events, harness.effort) == (expected, [(None, 120)])
    assert (
        harness.select_records(Detection)[-1].model
        == harness.select_records(Effort)[-1].model
        == other_model.id
    )


def test_effort_is_logged_after_its_detections(audio):
    claimed_s = 0
    for record in LoopHarness(lambda harness: harness.yield_audio(audio)).records:
        if isinstance(record, Effort):
            claimed_s += record.duration_s
        elif isinstance(record, Detection):
            assert record.event.start_s >= claimed_s
    assert claimed_s == pytest.approx(120)


@pytest.mark.parametrize(("calibration_db", "unit"), [(None, "dBFS"), (176, "dB re 1 uPa")])
def test_effort_has_noise_and_detections_have_levels(calibration_db, unit):
    samples, offset_db = generate_audio(200, [190]), calibration_db or 0
    samples[: 100 * RATE_HZ] *= 10
    harness = LoopHarness(lambda h: h.yield_audio(samples), calibration_db=calibration_db)
    rows = [row for row in harness.select_records(Effort) if row.noise_db]
    assert sum(row.duration_s for row in rows) > 198
    assert {row.level_unit for row in rows} == {harness.events[-1].level_unit} == {unit}
    # The in-band noise is -27.35 dBFS for half of the time, and 20 dB lower for the rest.
    mean_db = average_levels((row.duration_s, row.noise_db["upcall"]) for row in rows)
    assert mean_db == pytest.approx(offset_db - 30.3, abs=0.2)
    expected_db = run_detector(MODEL, samples)[-1].level_db + offset_db
    assert harness.events[-1].level_db == pytest.approx(expected_db)

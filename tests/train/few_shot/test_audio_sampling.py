from pathlib import Path

import pytest

from upcall.model.archive import load_model
from upcall_train.few_shot.audio_sampling import MAX_EXCERPT_COUNT, SourceChannel, plan_excerpts

PROFILE = load_model("right-whale").classes[0].profile


def make_sources(count, duration_s, rate_hz=2000):
    return [SourceChannel(Path(f"{i}.wav"), 1, 1, rate_hz, duration_s) for i in range(count)]


def sum_durations_s(excerpts):
    return sum(excerpt.span[1] - excerpt.span[0] for excerpt in excerpts)


def test_short_recordings_are_covered_completely():
    assert sum_durations_s(plan_excerpts(make_sources(3, 1000), PROFILE)) == pytest.approx(3000)


@pytest.mark.parametrize("rate_hz", [2000, 192_000])
def test_sample_of_large_archive_is_bounded_and_spread(rate_hz):
    sources = make_sources(1000, 86_400, rate_hz)
    excerpts = plan_excerpts(sources, PROFILE)
    assert len(excerpts) <= MAX_EXCERPT_COUNT
    assert sum_durations_s(excerpts) * rate_hz <= 2**31
    assert sources.index(excerpts[0].source) < 50 < 950 < sources.index(excerpts[-1].source)


def test_required_times_are_in_sample():
    sources = make_sources(1000, 86_400)
    excerpts = plan_excerpts(sources, PROFILE, {sources[7]: [12_345.0]})
    assert any(e.source == sources[7] and e.span[0] <= 12_345 < e.span[1] for e in excerpts)

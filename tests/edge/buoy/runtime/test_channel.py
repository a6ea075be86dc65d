"""A channel whose history is kept at a lower rate than its source's."""

import io

import pytest
import soundfile

from tests.support.audio import CALL_THRESHOLD, generate_audio, run_detector, split_samples
from tests.support.models import RIGHT_WHALE_MODEL
from upcall.buoy.runtime.channel import Channel
from upcall.buoy.runtime.config import RuntimeConfig
from upcall.buoy.settings import Settings
from upcall.model.archive import load_model

CARD_HZ = 48_000


def create_config(model, threshold=CALL_THRESHOLD):
    return RuntimeConfig(load_model(model), Settings(threshold=threshold))


def feed_blocks(channel, samples):
    return [event for block in split_samples(samples, 50_001) for event in channel.feed(block)]


@pytest.mark.parametrize("rate_hz", [8000, 16_000, 44_100, CARD_HZ])
def test_events_equal_those_of_detector_at_source_rate(rate_hz):
    samples, start_sample = generate_audio(40, [0, 12, 25, 39], rate_hz), 12_345
    config = create_config("north-atlantic", threshold=0)
    channel = Channel(1, rate_hz, config)
    channel.reset(start_sample)
    expected = run_detector(config.model, samples, rate_hz, threshold=0, start_sample=start_sample)
    events = feed_blocks(channel, samples) + channel.finish()
    assert sorted(events, key=repr) == sorted(expected, key=repr)
    assert len(expected) >= 2


@pytest.mark.parametrize("swap_s", [0, 0.001, 12.5, 16])
@pytest.mark.parametrize(
    "models",
    [("right-whale", RIGHT_WHALE_MODEL), (RIGHT_WHALE_MODEL, "right-whale"), ("right-whale",) * 2],
)
def test_call_and_clip_survive_swap_to_model_with_any_resampling(models, swap_s):
    samples, swap_index = generate_audio(25, [12], CARD_HZ), round(swap_s * CARD_HZ)
    channel = Channel(1, CARD_HZ, create_config(models[0]))
    channel.reset(0)
    events = feed_blocks(channel, samples[:swap_index])
    events += channel.apply_config(create_config(models[1]))
    (event,) = events + feed_blocks(channel, samples[swap_index : 21 * CARD_HZ])
    (expected,) = run_detector(models[1], samples, CARD_HZ, threshold=CALL_THRESHOLD)
    assert (event.start_s, event.score) == pytest.approx(
        (expected.start_s, expected.score), abs=0.02
    )
    clip = channel.encode_clip(event)
    clip_samples, clip_hz = soundfile.read(io.BytesIO(clip.flac))
    (redetected,) = run_detector(models[1], clip_samples, clip_hz, threshold=CALL_THRESHOLD)
    assert clip_hz == 2000
    assert clip.start_s + redetected.start_s == pytest.approx(event.start_s, abs=0.15)
    assert redetected.level_db == pytest.approx(expected.level_db, abs=1)

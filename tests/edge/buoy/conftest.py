from dataclasses import replace

import pytest
import soundfile

from tests.support.audio import RATE_HZ, generate_audio, run_detector
from tests.support.models import RIGHT_WHALE_MODEL
from upcall.buoy.model_store.installer import install_models
from upcall.buoy.state import State
from upcall.model.archive import load_model


@pytest.fixture
def state(tmp_path):
    return State(tmp_path / "buoy")


@pytest.fixture(scope="session")
def audio():
    """Two minutes with a call every ten seconds."""
    return generate_audio(120, range(5, 120, 10))


@pytest.fixture(scope="session")
def expected(audio):
    events = run_detector(RIGHT_WHALE_MODEL, audio)
    assert len(events) >= 10
    return events


@pytest.fixture(scope="session")
def wav(audio, tmp_path_factory):
    path = tmp_path_factory.mktemp("audio") / "sea.wav"
    soundfile.write(path, audio, RATE_HZ)
    return path


@pytest.fixture(scope="session")
def other_model():
    """RIGHT_WHALE_MODEL under another id."""
    model = load_model(RIGHT_WHALE_MODEL)
    classes = tuple(
        replace(class_model, threshold=class_model.threshold * 0.999)
        for class_model in model.classes
    )
    return replace(model, classes=classes, name="other")


@pytest.fixture
def installed_state(tmp_path):
    """A state directory in which RIGHT_WHALE_MODEL is active."""
    state = State(tmp_path / "buoy")
    install_models(state, [load_model(RIGHT_WHALE_MODEL)])
    return state

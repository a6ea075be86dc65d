import numpy as np
import pytest

from tests.support.audio import generate_sweeps, write_audio
from upcall_train import train

CALL_STARTS_S = tuple(np.arange(10, 290, 9.3))


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Five minutes with 31 sweeps and no labels."""
    directory = tmp_path_factory.mktemp("site")
    write_audio(directory / "a.wav", generate_sweeps(CALL_STARTS_S, 300, 8), subtype="FLOAT")
    return directory


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "clip.wav"
    return write_audio(path, generate_sweeps([1.5], 4, 15, seed=1, rate_hz=8000), 8000, "FLOAT")


@pytest.fixture(scope="session")
def example_model(site, clip):
    return train(site, examples=[clip], base="none")

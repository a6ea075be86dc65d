import logging
from pathlib import Path

import numpy as np
import pytest

from tests.support.audio import write_audio
from upcall_train.labels import LabelOptions, read_labels


@pytest.fixture(autouse=True)
def _change_to_tmp_path(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)


@pytest.fixture
def write_recordings():
    def write_noise(*names, duration_s=600, rate_hz=20):
        for name in names:
            noise = np.random.default_rng(list(name.encode())).normal(0, 0.1, duration_s * rate_hz)
            write_audio(name, noise, rate_hz)

    return write_noise


@pytest.fixture
def read_text():
    def write_and_read(text, **options):
        Path("labels.csv").write_text(text)
        return read_labels("labels.csv", LabelOptions(**options))

    return write_and_read


@pytest.fixture
def read_spans(read_text):
    def read_file_spans(text, **options):
        return [(label.file, label.start_s, label.end_s) for label in read_text(text, **options)]

    return read_file_spans

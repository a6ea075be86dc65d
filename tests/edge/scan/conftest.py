import pytest


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _short_segments(monkeypatch):
    """Split even a few minutes of audio into several segments."""
    monkeypatch.setattr("upcall.scan.scan._MIN_SEGMENT_RATIO", 1)
    monkeypatch.setattr("upcall.scan.scan._MAX_SEGMENT_RATIO", 2)

import pytest

from tests.support.bridge_harness import start_harness


@pytest.fixture
def harness(state, monkeypatch):
    with start_harness(state, monkeypatch) as harness:
        yield harness

import pytest

from upcall_bridge.shore.database.store import ShoreStore


@pytest.fixture
def store(tmp_path):
    with ShoreStore(tmp_path / "store") as store:
        yield store

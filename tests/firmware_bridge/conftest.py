import pytest

from tests.support.bridge import start_modem, write_log
from upcall.buoy.settings import change_settings
from upcall.buoy.state import State


@pytest.fixture
def state(tmp_path):
    state = State(tmp_path / "buoy")
    change_settings(state, name="north-1")
    write_log(state)
    return state


@pytest.fixture
def modem(tmp_path):
    with start_modem(tmp_path / "modem") as modem:
        yield modem

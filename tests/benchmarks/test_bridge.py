"""`upcall shore` and the outbox, at a base size and at ten times that."""

import random
from itertools import count

import pytest

from tests.support.bridge import make_detections, start_modem, write_log
from tests.support.messages import ADDRESS, NOON_S, make_event
from upcall.buoy.state import State
from upcall_bridge.wire.messages import encode_message
from upcall_bridge.wire.records import Message


@pytest.mark.parametrize("messages", [1000, 10_000])
def test_shore(benchmark, cli, tmp_path, messages):
    for sequence in range(1, messages + 1):
        calls = tuple(make_event(NOON_S + 600 * sequence + 10 * index) for index in range(10))
        (tmp_path / f"{sequence}.sbd").write_bytes(
            encode_message(Message(ADDRESS, sequence, calls))
        )
    benchmark.pedantic(cli, ("shore", tmp_path, "-o", tmp_path / "calls.csv"), rounds=3)
    assert len((tmp_path / "calls.csv").read_text().splitlines()) == 1 + 10 * messages


@pytest.mark.parametrize("backlog", [10_000, 100_000])
def test_bridge_once_in_a_flood(benchmark, cli, tmp_path, backlog):
    rng, numbers = random.Random(0), count()

    def create_backlog():
        state = State(tmp_path / f"buoy-{next(numbers)}")
        write_log(state, *make_detections([rng.random() for _ in range(backlog)]))
        return ("bridge", state.directory, "--link=iridium", f"--port={modem.port}", "--once"), {}

    with start_modem(tmp_path, speed=1000) as modem:
        benchmark.pedantic(cli, setup=create_backlog, rounds=2)
    assert modem.confirmed

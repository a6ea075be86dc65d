"""Drain a buoy's outbox through a faulty modem, while repeatedly killing the bridge."""

import random
import subprocess
import time
from collections import Counter
from typing import NamedTuple

from tests.support.bridge import start_modem
from tests.support.polling import wait_until
from tests.support.processes import UPCALL, start_process
from upcall.buoy.log.reader import Log
from upcall_bridge.shore.message_store import decode_messages
from upcall_bridge.simulation.iridium_modem import FaultRates, SimulatedModem

SPEED = 500


class FaultInjectionResult(NamedTuple):
    logged: int
    arrived: int
    tallied: int
    kills: int
    duplicate_messages: int
    billed_units: int


class CountingModem(SimulatedModem):
    command_count = 0

    def _execute_command(self, line):
        self.command_count += 1
        return super()._execute_command(line)


def _run_or_kill(state, modem, rng):
    """Run a bridge, kill it after a random number of AT commands, and return its exit status."""
    link_options = "--link=iridium", f"--port={modem.port}", f"--speed={SPEED}"
    kill_at_count = modem.command_count + rng.randrange(1, 50)
    with start_process(
        *UPCALL, "bridge", state.directory, *link_options, "--once", stderr=subprocess.DEVNULL
    ) as bridge:
        wait_until(
            lambda: modem.command_count >= kill_at_count or bridge.poll() is not None,
            interval_s=0.001,
        )
        time.sleep(rng.uniform(0, 0.005))
    return bridge.returncode


def run_fault_injection(state, directory, seed):
    """Check that each detection arrives once or is tallied, and that no success is resent."""
    rng, statuses = random.Random(seed), []
    fault_rates = FaultRates(fail=0.5, garble=0.05, hang=0.02)
    with start_modem(directory, fault_rates, seed, SPEED, CountingModem) as modem:
        while 0 not in statuses:
            assert len(statuses) < 1000, "the outbox never emptied"
            statuses.append(_run_or_kill(state, modem, rng))
    assert len(set(modem.confirmed)) == len(modem.confirmed), "a message was resent after a success"

    store = decode_messages([modem.received])
    ((address, received),) = store.group_by_buoy().items()
    assert not store.errors
    assert not store.find_sequence_gaps()[address.number]
    logged_counts = Counter(
        round(detection.at.utc_s * 100) for detection in Log(state).detections()
    )
    arrived = store.list_events()
    for event in arrived:
        # Allow for rounding to centiseconds in either direction.
        time_cs = round(event.start_utc.timestamp() * 100)
        match = next(
            (
                candidate_cs
                for candidate_cs in (time_cs, time_cs - 1, time_cs + 1)
                if logged_counts[candidate_cs] > 0
            ),
            None,
        )
        assert match is not None, f"{event} arrived twice, or was never logged"
        logged_counts[match] -= 1
    tallied = sum(tally.count for message in received for tally in message.tallies)
    assert logged_counts.total() == tallied, "some detections are lost"
    total, kills = len(arrived) + tallied, statuses.count(-9)
    return FaultInjectionResult(
        total, len(arrived), tallied, kills, store.duplicate_count, modem.billed_units
    )

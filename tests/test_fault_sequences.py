"""The short version of the model-based test. It forks, so it runs in a process of its own."""

import json
import subprocess
import sys

from tests.support.processes import ROOT

# A bridge that skips one row each time that it reads the log.
BROKEN_BRIDGE = """
from upcall_bridge.service.buoy_client import BuoyClient
from tests.benchmarks.fault_sequences import run_sequences
BuoyClient.read_rows_after = lambda self, cursor: (
    self.log.scan_detections(cursor["last_id"] + 1), False
)
assert run_sequences(5)["failed"]
"""


def run_python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, check=False
    )


def test_invariants_hold_in_seeded_fault_sequences():
    process = run_python("-m", "tests.benchmarks.fault_sequences", "40")
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout)["held"] == 40


def test_model_detects_a_bridge_that_skips_detections():
    process = run_python("-c", BROKEN_BRIDGE)
    assert process.returncode == 0, process.stderr
    assert "lost silently" in process.stderr

"""Kill `upcall run` at random moments, and check the log after each.

python -m tests.benchmarks.buoy_kills [KILLS]
"""

import io
import json
import random
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, redirect_stdout, suppress

from tests.support.audio import generate_audio
from tests.support.buoy import FROM_PIPE, start_run, write_samples
from upcall.buoy.log.reader import Log
from upcall.buoy.settings import change_settings
from upcall.buoy.state import State
from upcall.events.writers import write_events


def _write_until_closed(process, samples):
    with suppress(OSError, ValueError):
        while True:
            write_samples(process, samples)


def _run_until_killed(state, samples, rng):
    """Return the rows that one run printed. A quarter of the runs are killed during startup."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with start_run(state, *FROM_PIPE, "--start", "2027-01-01", **pipes) as process:
        threading.Thread(target=_write_until_closed, args=(process, samples), daemon=True).start()
        printed = b""
        if rng.random() > 0.25:
            printed = process.stdout.readline() + process.stdout.readline()
        time.sleep(rng.uniform(0, 0.4))
        process.kill()
        return (printed + process.stdout.read()).decode().split("\n")[1:-1]


def kill_repeatedly(state, kills):
    rng, reported, last_id = random.Random(0), 0, 0
    change_settings(state, quota_mb=2)
    for kill in range(kills):
        printed = _run_until_killed(state, generate_audio(300, range(5, 295, 20), seed=kill), rng)
        detections = list(Log(state).detections(last_id))
        with redirect_stdout(io.StringIO()) as text:
            write_events(detection.event for detection in detections)
        assert text.getvalue().splitlines()[1 : 1 + len(printed)] == printed
        if detections:
            last_id = detections[-1].id
            with Log(state).connect() as db:  # Read-only, so that the next run must recover.
                assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
        reported += len(printed)
    with closing(sqlite3.connect(state.log)) as db:
        assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
        assert db.execute("SELECT count(*) FROM detections").fetchone()[0] == last_id
    assert not state.quarantine.exists()
    return {"kills": kills, "reported": reported, "logged": last_id}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        print(json.dumps(kill_repeatedly(State(directory), int((sys.argv[1:] or [200])[0]))))

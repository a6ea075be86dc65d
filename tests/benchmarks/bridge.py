"""The bridge's long measurement, on Linux.

python -m tests.benchmarks.bridge chain RECORDING... (each goes through run, bridge and shore)
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.link_faults import run_fault_injection
from tests.support.processes import UPCALL
from upcall.buoy.state import State


def run_fault_chain(directory, *recordings):
    for seed, recording in enumerate(recordings):
        state = State(directory / f"buoy-{seed}")
        run = [*UPCALL, "run", state.directory, "--source", recording]
        subprocess.run(run, check=True, stdout=subprocess.DEVNULL)
        print(
            Path(recording).name,
            run_fault_injection(state, directory / f"modem-{seed}", seed),
            flush=True,
        )


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        {"chain": run_fault_chain}[sys.argv[1]](Path(temporary_directory), *sys.argv[2:])

"""Run the studies that docs/study.md reports: python -m tests.benchmarks.study DATA OUTPUT [SET...]

DATA holds right-whale/ and humpback/, each with train/ and test/.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.processes import UPCALL
from upcall_train import simulate

# The simulator states SNR within the call's band. The paper's is over all frequencies, and is about
# 10 dB less in this noise.
SNR_DB = (25, 30)
DATASETS = ("simulated", "right-whale", "humpback")


def simulate_paper_conditions(directory):
    for seed, (split, minutes) in enumerate({"train": 45, "test": 60}.items(), 1):
        simulate(
            directory / split,
            species="southern-right-whale",
            minutes=minutes,
            calls_per_minute=300 / 105,
            confusers_per_minute=0,
            snr_db=SNR_DB,
            seed=seed,
        )


def run_study(name, data_directory, output_directory):
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory) if name == "simulated" else data_directory / name
        if name == "simulated":
            simulate_paper_conditions(directory)
        print(name, flush=True)
        start_s = time.monotonic()
        start_cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        arguments = [
            "study",
            directory / "train",
            directory / "test",
            "-o",
            output_directory / name,
        ]
        subprocess.run([*UPCALL, *arguments], check=True)
        cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_cpu_s
        print(f"{(time.monotonic() - start_s) / 60:.1f} min, {cpu_s / 60:.1f} min of CPU time")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for name in sys.argv[3:] or DATASETS:
        run_study(name, Path(sys.argv[1]), Path(sys.argv[2]))

"""Run seeded sequences of faults through `run`, `bridge` and `shore`, and check the invariants.

python -m tests.benchmarks.fault_sequences [COUNT [FIRST_SEED]]
"""

import json
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from tests.support.fault_model import FaultModel

SEQUENCE_LENGTH = 12


def run_sequences(count=2000, first_seed=0):
    totals = Counter()
    for seed in range(first_seed, first_seed + count):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
            model = FaultModel(Path(directory), seed)
            try:
                totals += model.run_sequence(SEQUENCE_LENGTH) + Counter(held=1)
            except Exception:
                totals["failed"] += 1
                print(f"Seed {seed}: {model.operations}\n{traceback.format_exc()}", file=sys.stderr)
    return totals


if __name__ == "__main__":
    results = run_sequences(*map(int, sys.argv[1:]))
    print(json.dumps(dict(sorted(results.items())), indent=1))
    sys.exit(bool(results["failed"]))

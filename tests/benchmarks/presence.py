"""Time `upcall presence` as a whole process: python -m tests.benchmarks.presence

Each site has a year of hourly recordings, three classes and 100,000 detections, of which 3,000
are judged. The exit status is 1 if ten sites exceed a limit or scale worse than linearly.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.processes import UPCALL

MAX_TIME_S, MAX_MEMORY_MB = 20, 500
LABELS = ("upcall", "fin", "sei")
HOUR_COUNT = 365 * 24
DETECTIONS_PER_SITE, VERDICTS_PER_SITE = 100_000, 3000


def write_archive(path, site_count):
    import numpy as np

    from tests.support.presence import judge_source, make_effort, make_event, write_source

    rng = np.random.default_rng(0)
    sites = [f"site{index}" for index in range(site_count)]

    def generate_effort():
        for site, hour, label in product(sites, range(HOUR_COUNT), LABELS):
            start_s, file = 3600 * hour, f"{site}/{hour}.wav"
            row = make_effort(0, start_s, start_s + 3600, file=file, label=label)
            yield row._replace(start_s=0, end_s=3600, noise_db=round(rng.normal(-60, 5), 1))

    def generate_events():
        for site in sites:
            times_s = np.sort(rng.uniform(0, HOUR_COUNT * 3600 - 1, DETECTIONS_PER_SITE))
            for index, time_s in enumerate(times_s.tolist()):
                hour, start_s = divmod(time_s, 3600)
                file, label = f"{site}/{hour:.0f}.wav", LABELS[index % len(LABELS)]
                event = make_event(0, time_s, file=file, label=label, track=(123.4,) * 8)
                yield replace(event, start_s=start_s, end_s=start_s + 1)

    rows = "".join(f"{site.upper()},{site},41.5,-70.2,170\n" for site in sites)
    path.with_name("sites.csv").write_text(f"site,directory,lat,lon,calibration_db\n{rows}")
    write_source(path, generate_effort(), generate_events())
    judge_source(path, "aar" * (site_count * VERDICTS_PER_SITE // 3))


def measure_command(path):
    """Return the elapsed seconds, the processor seconds and the peak resident megabytes."""
    start_s = time.perf_counter()
    options = ["--deployments", path.with_name("sites.csv"), "-o", path.with_name("days.csv")]
    with subprocess.Popen([*UPCALL, "presence", path, *options]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    elapsed_s = time.perf_counter() - start_s
    return elapsed_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main():
    results = []
    print("site-years  detections  time, s  CPU, s  memory, MB")
    for site_count in (1, 10):
        with TemporaryDirectory() as directory:
            path = Path(directory, "calls.csv")
            # A child's peak memory starts at its parent's, so the parent must stay small.
            with ProcessPoolExecutor(1) as executor:
                executor.submit(write_archive, path, site_count).result()
            results.append(measure_command(path))
        cells = (site_count, site_count * DETECTIONS_PER_SITE, *results[-1])
        print("{:10}  {:10}  {:7.1f}  {:6.1f}  {:10.0f}".format(*cells), flush=True)
    (_, tenth_cpu_s, _), (time_s, cpu_s, memory_mb) = results
    sys.exit(time_s > MAX_TIME_S or memory_mb > MAX_MEMORY_MB or cpu_s > 10 * tenth_cpu_s)


if __name__ == "__main__":
    main()

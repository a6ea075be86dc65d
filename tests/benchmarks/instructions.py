"""Count the kernels' instructions on an emulated Cortex-A53.

    python -m tests.benchmarks.instructions [DATA]

It builds the buoy's wheel and runs it under QEMU, whose log names each block of instructions as it
is translated and each time it runs. It needs what `make test-arm` needs. Only the kernels are
counted, and not Python, libc or the operating system.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import soxr

from tests.arm.installed import install_on_arm64
from tests.benchmarks.harness import load_benchmark_audio
from tests.support.audio import RATE_HZ

CLOCK_HZ = 1e9  # A Raspberry Pi Zero 2 W.
CYCLES_PER_INSTRUCTION = (1, 3)  # Assumed: QEMU models neither stalls nor caches.
DURATION_S = 300
MARK = "counting"
KERNELS = ("_resample", "_detector", "_level_meter")
# Given no audio, this prints the kernels' memory map, which is the same in every run.
GUEST_SCRIPT = f"""
import os, sys, numpy, upcall
from upcall_ext import kernels
model, rate_hz, path = sys.argv[1], int(sys.argv[2]), sys.argv[3]
detector = upcall.Detector(model, rate_hz, measures_noise=True)
meter = kernels.level_meter.LevelMeter(rate_hz)
kernels.resample  # Kernels load on first use.
print(*(line for line in open("/proc/self/maps") if "/upcall_ext/" in line), sep="")
if path:
    samples = numpy.fromfile(path, numpy.int16)
    os.write(2, b"{MARK}\\n")
    for block in samples.reshape(-1, 3 * rate_hz):
        meter.feed(block)
        detector.feed(block)
    os._exit(0)
"""
NEON = re.compile(r"\b(v\d+\.\d+[bhsd]|q\d+)\b")  # A whole vector, and not one lane of it.


def read_log(lines):
    """Return each block's instructions, and its run count after MARK, by address."""
    blocks, runs = {}, Counter()
    for line in lines:
        if line.startswith("Trace"):
            runs[line.split("/")[1]] += 1
        elif line.startswith("IN:"):
            block = []
        elif line.startswith("0x"):
            if not block:
                blocks[int(line.partition(":")[0], 16)] = block
            block.append(line)
        elif line.strip() == MARK:
            runs.clear()
    return blocks, {int(address, 16): run_count for address, run_count in runs.items()}


def find_address_range(memory_map, kernel):
    spans = re.findall(rf"^(\w+)-(\w+).*/{kernel}\.abi3", memory_map, re.MULTILINE)
    return range(int(spans[0][0], 16), int(spans[-1][1], 16))


def count_instructions(python, model, rate_hz, path):
    """Return the count of executed instructions by kernel, and the total count of NEON ones."""
    # With -B, the first run writes no bytecode that would change the memory map of the second.
    arguments = [*python[1:], "-B", "-c", GUEST_SCRIPT, model, str(rate_hz)]
    memory_map = subprocess.check_output([python[0], *arguments, ""], text=True)
    ranges = {kernel: find_address_range(memory_map, kernel) for kernel in KERNELS}
    address_filter = ",".join(f"{each.start:#x}..{each.stop - 1:#x}" for each in ranges.values())
    command = [python[0], "-d", "in_asm,exec,nochain", "-dfilter", address_filter, *arguments, path]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as guest:
        blocks, runs = read_log(guest.stderr)
        assert guest.stdout.read() == memory_map, "the kernels moved between runs"
    assert guest.returncode == 0
    totals, neon_count = Counter(), 0
    for address, run_count in runs.items():
        kernel = next(kernel for kernel in KERNELS if address in ranges[kernel])
        totals[kernel] += run_count * len(blocks[address])
        neon_count += run_count * sum(bool(NEON.search(line)) for line in blocks[address])
    return totals, neon_count


def format_row(title, totals, neon_count):
    counts = [totals[kernel] for kernel in KERNELS] + [totals.total()]
    cells = " | ".join(f"{count / DURATION_S:,.0f}" for count in counts)
    load_percent = 100 * totals.total() / DURATION_S / CLOCK_HZ
    low, high = (cycles * load_percent for cycles in CYCLES_PER_INSTRUCTION)
    return f"| {title} | {cells} | {neon_count / totals.total():.0%} | {low:.3f} to {high:.3f} % |"


def print_report(python, samples, directory):
    print("Instructions per audio second:")
    print("| Work | Resampling | Detection | Levels | Total | NEON | Estimated load of one core |")
    print("|---" * 7 + "|")
    path = directory / "audio.raw"
    for rate_hz in (RATE_HZ, 48_000):
        soxr.resample(samples[: DURATION_S * RATE_HZ], RATE_HZ, rate_hz).tofile(path)
        for model in ("right-whale", "north-atlantic"):
            counts = count_instructions(python, model, rate_hz, path)
            print(format_row(f"`{model}`, {rate_hz // 1000} kHz", *counts), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_report(
            install_on_arm64(Path(temporary_directory)),
            load_benchmark_audio(*sys.argv[1:]),
            Path(temporary_directory),
        )

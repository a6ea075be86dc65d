"""Build all that a 64-bit Raspberry Pi OS needs to install upcall with no network.

The build runs on a copy of the sources, so no aarch64 object file is written to the checkout.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
SOURCES = ("ext", "edge", "train", "firmware_bridge")
PROJECT_FILES = ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md")
COMPILER = "aarch64-linux-gnu-gcc"
PYTHON_VERSION = "3.13"  # Debian 13, on which Raspberry Pi OS is built, has this and glibc 2.41.
PLATFORMS = (
    "linux_aarch64",
    "manylinux2014_aarch64",
    *(f"manylinux_2_{minor}_aarch64" for minor in range(17, 42)),
)
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
# With these options pip selects wheels for the buoy instead of this machine.
TARGET_OPTIONS = (
    "--only-binary=:all:",
    f"--python-version={PYTHON_VERSION}",
    *(f"--platform={platform}" for platform in PLATFORMS),
)


def _copy_pyconfig_header(include_directory: Path) -> None:
    """Debian's Python.h looks for a pyconfig.h by architecture, and the host's suits aarch64.

    Both are 64-bit little-endian Linux, and the kernels use only Python's stable ABI.
    """
    host_include = Path("/usr/include", sysconfig.get_config_var("MULTIARCH") or "")
    for header in host_include.glob("python3*/pyconfig.h"):
        directory = include_directory / "aarch64-linux-gnu" / header.parent.name
        directory.mkdir(parents=True)
        shutil.copy(header, directory)


def build_wheel(output: Path) -> Path:
    if not shutil.which(COMPILER):
        sys.exit(f"{COMPILER} is missing: apt install gcc-aarch64-linux-gnu libc6-dev-arm64-cross")
    for old_wheel in output.glob("upcall-*.whl"):
        old_wheel.unlink()
    with tempfile.TemporaryDirectory() as temporary_directory:
        source_copy, include_directory = (
            Path(temporary_directory, "upcall"),
            Path(temporary_directory, "include"),
        )
        ignore_artifacts = shutil.ignore_patterns("*.so", "*.egg-info", "__pycache__")
        for name in SOURCES:
            shutil.copytree(CHECKOUT / name, source_copy / name, ignore=ignore_artifacts)
        for name in PROJECT_FILES:
            shutil.copy(CHECKOUT / name, source_copy)
        _copy_pyconfig_header(include_directory)
        cross_environment = {
            "_PYTHON_HOST_PLATFORM": "linux-aarch64",
            "CC": COMPILER,
            "LDSHARED": f"{COMPILER} -shared",
            "CFLAGS": f"-DNDEBUG -I{include_directory}",  # Replaces the host's flags.
        }
        command = [*PIP, "wheel", "--no-deps", f"--wheel-dir={output}", str(source_copy)]
        subprocess.run(command, env=os.environ | cross_environment, check=True)
    return next(output.glob("upcall-*_aarch64.whl"))


def build_bundle(output: Path) -> Path:
    """Write upcall's wheel, its dependencies and the systemd units. Return the wheel's path."""
    wheel = build_wheel(output)
    subprocess.run([*PIP, "download", f"--dest={output}", *TARGET_OPTIONS, str(wheel)], check=True)
    for name in SOURCES:
        for unit in (CHECKOUT / name).rglob("*.service"):
            shutil.copy(unit, output)
    return wheel


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, nargs="?", default=CHECKOUT / "dist" / "aarch64")
    print(build_bundle(parser.parse_args().output.resolve()).parent)

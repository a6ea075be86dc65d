"""An emulated buoy: the arm64 Python, with upcall installed from the wheels alone."""

import subprocess

from ext import cross_wheels
from tests.arm.emulation import prepare_python_command

CACHE = cross_wheels.CHECKOUT / "build" / "arm"


def install_on_arm64(directory):
    """Build and install in `directory`, and return the command that starts that Python."""
    wheels, site = directory / "wheels", directory / "site"
    cross_wheels.build_bundle(wheels)
    offline = ["--no-index", f"--find-links={wheels}", *cross_wheels.TARGET_OPTIONS]
    subprocess.run(
        [*cross_wheels.PIP, "install", f"--target={site}", *offline, "upcall"], check=True
    )
    qemu, *arguments = prepare_python_command("arm64", CACHE)
    return [qemu, "-E", f"PYTHONPATH={site}", *arguments]

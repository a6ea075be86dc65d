"""Debian's own ARM builds of Python, unpacked without root and run under qemu-user."""

import os
import subprocess
from pathlib import Path

PYTHON = "3.13"
_QEMU = {"arm64": ("qemu-aarch64", "cortex-a53"), "armhf": ("qemu-arm", "cortex-a7")}
_SOURCE = (
    "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] "
    "http://deb.debian.org/debian trixie main\n"
)


def _unpack_debian_root(architecture, directory):
    apt, root = directory / "apt", directory / "root"
    for name in ("lists/partial", "archives/partial"):
        (apt / name).mkdir(parents=True, exist_ok=True)
    (apt / "status").touch()
    (apt / "sources.list").write_text(_SOURCE)
    options = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "Dir::State": apt,
        "Dir::State::status": apt / "status",
        "Dir::Cache": apt,
        "Dir::Etc::SourceList": apt / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Debug::NoLocking": 1,
    }
    apt_get = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    subprocess.run([*apt_get, "update"], check=True)
    fetch = ["install", "--yes", "--download-only", "--no-install-recommends"]
    subprocess.run([*apt_get, *fetch, f"python{PYTHON}", "libstdc++6"], check=True)
    for package in apt.glob("archives/*.deb"):
        subprocess.run(["dpkg", "-x", package, root], check=True)
    (root / "lib").symlink_to("usr/lib")  # Debian 13 ships the dynamic loader under /usr only.
    for link in [path for path in root.rglob("*") if path.is_symlink()]:
        if (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))


def prepare_python_command(architecture, cache: Path):
    """Return the command that starts this architecture's Python, downloading it once."""
    directory = cache / f"{architecture}-{PYTHON}"
    if not (directory / "ready").exists():
        _unpack_debian_root(architecture, directory)
        (directory / "ready").touch()
    qemu, processor = _QEMU[architecture]
    root = directory / "root"
    return [qemu, "-cpu", processor, "-L", str(root), str(root / f"usr/bin/python{PYTHON}")]

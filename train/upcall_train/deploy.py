"""Send models to a buoy over ssh, for `upcall install` there to check and activate."""

import io
import shlex
import subprocess
import tarfile
from collections.abc import Sequence
from pathlib import Path

from upcall.errors import UpcallError
from upcall.model.archive import load_model
from upcall.model.catalog import expand_model_name, resolve_model_path

_SSH_FAILED, _COMMAND_NOT_FOUND = 255, 127
_TIMEOUT_OPTIONS = ("ConnectTimeout=30", "ServerAliveInterval=15", "ServerAliveCountMax=4")


def deploy_models(
    models: Sequence[str | Path],
    host: str,
    state: str,
    program: str = "upcall",
    ssh_options: Sequence[str] = (),
    tables: bool = False,
) -> None:
    """Send the files and the command over one connection, so a broken link leaves nothing."""
    name = load_model(models).name
    paths = [resolve_model_path(member) for model in models for member in expand_model_name(model)]
    remote = [program, "install", f"--name={name}", *["--tables"] * tables, "--", state, "-"]
    # ssh keeps the first value that it is given for an option.
    options = [f"-o{option}" for option in (*ssh_options, *_TIMEOUT_OPTIONS)]
    command = ["ssh", "-T", *options, "--", host, " ".join(map(_quote_argument, remote))]
    data = paths[0].read_bytes() if len(paths) == 1 else _build_tar_archive(paths)
    status = subprocess.run(command, input=data, check=False).returncode
    if status == _SSH_FAILED:
        raise UpcallError(f"ssh to {host} failed: check that `ssh {host}` works")
    if status == _COMMAND_NOT_FOUND:
        raise UpcallError(f"{host} has no {program}: give its path there with --upcall")
    if status:
        raise UpcallError(f"{host} did not install {name}, and keeps its model")


def _build_tar_archive(paths: Sequence[Path]) -> bytes:
    """Compress the archive, so that its checksum exposes a transfer that ends between two files."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", dereference=True) as archive:
        for path in paths:
            archive.add(path, path.name)
    return buffer.getvalue()


def _quote_argument(argument: str) -> str:
    """Quote for the remote shell, which may still expand a leading ~/."""
    return f"~/{shlex.quote(argument[2:])}" if argument.startswith("~/") else shlex.quote(argument)

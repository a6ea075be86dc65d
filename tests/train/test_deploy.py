"""`upcall deploy`, against a temporary sshd on loopback."""

import getpass
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.polling import wait_until
from upcall.buoy.model_store.installer import load_active_model
from upcall.buoy.state import State
from upcall.model.archive import load_model, save_model, sign_model


@pytest.fixture(scope="module")
def buoy(require_dependency, tmp_path_factory):
    """Yield the options that connect to the server, and its key directory."""
    directory = tmp_path_factory.mktemp("sshd")
    for name in ("host", "user"):
        keygen = [
            require_dependency("ssh-keygen"),
            "-q",
            "-ted25519",
            "-N",
            "",
            "-f",
            directory / name,
        ]
        subprocess.run(keygen, check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (directory / "known").write_text(f"[127.0.0.1]:{port} {(directory / 'host.pub').read_text()}")
    (directory / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {directory}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {directory}/user.pub\nSetEnv UPCALL_HOME={directory}/keys\n"
        "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    log = directory / "log"
    with subprocess.Popen(
        [require_dependency("sshd"), "-D", "-f", directory / "config", "-E", log]
    ) as server:
        try:
            wait_until(lambda: log.exists() and "listening" in log.read_text())
            ssh = [f"UserKnownHostsFile={directory}/known", "BatchMode=yes", "IdentitiesOnly=yes"]
            options = [f"{getpass.getuser()}@127.0.0.1", "-p", port, "-i", directory / "user"]
            options += ["--upcall", Path(sys.executable).with_name("upcall")]
            yield [*options, *(f"--ssh-option={option}" for option in ssh)], directory / "keys"
        finally:
            server.terminate()


def test_signed_model_is_installed_only_after_host_trusts_key(cli, buoy, tmp_path):
    (options, keys), state = buoy, State(tmp_path / "it's a $STATE")
    model, path = sign_model(load_model()), tmp_path / "spring; 2027.upcall"
    save_model(model, path)
    rejected = cli("deploy", path, *options, "--state", state.directory, check=False)
    assert (rejected.returncode, "not trusted" in rejected.stderr) == (1, True)
    assert not state.installed.exists()
    cli("trust", model.signature.public_key, env=os.environ | {"UPCALL_HOME": str(keys)})
    cli("deploy", path, *options, "--state", state.directory)
    installed, _ = load_active_model(state)
    assert (installed.name.startswith("spring; 2027"), installed.signature.public_key) == (
        True,
        model.signature.public_key,
    )


def test_host_without_upcall_is_reported(cli, buoy, tmp_path):
    missing = ["--upcall", tmp_path / "nothing", "--state", tmp_path]
    assert "--upcall" in cli("deploy", "right-whale", *buoy[0], *missing, check=False).stderr

"""A real mosquitto on loopback, configured by the blocks of docs/mqtt.md."""

import getpass
import re
import socket
import subprocess
from contextlib import contextmanager

from tests.support.polling import wait_until
from tests.support.processes import ROOT
from upcall_bridge.mqtt.broker_config import load_broker_config
from upcall_bridge.mqtt.connection import MqttConnection

HOST = "127.0.0.1"
PASSWORD = "test-password-7f3a"


def read_documented_block(first_word):
    manual = (ROOT / "docs/mqtt.md").read_text()
    return re.search(rf"```\w+\n({first_word}.*?)```", manual, re.DOTALL)[1]


def create_certificates(directory, client_name=None):
    """Write ca.crt, server.crt and server.key, and for `client_name` client.crt and client.key."""
    script = read_documented_block("new_certificate").replace(
        "DNS:broker.example.org", f"IP:{HOST}"
    )
    if client_name:
        signing = script[script.rindex("$new_certificate") :]
        script += signing.replace("server.", "client.").replace("=broker", f"={client_name}")
    directory.mkdir(exist_ok=True, parents=True)
    subprocess.run(["sh", "-ec", script], cwd=directory, check=True, capture_output=True)


class Mosquitto:
    """Listens with TLS. `options` are the command-line options that go with `url`."""

    def __init__(self, program, directory, usernames, client_name):
        self._program, self.directory, self.process = program, directory, None
        with socket.create_server((HOST, 0)) as listener:
            self.port = listener.getsockname()[1]
        self.url = f"mqtts://{HOST}:{self.port}"
        self.ca_file, self.password_file = directory / "ca.crt", directory / "password.txt"
        self.options = ["--ca-file", self.ca_file, "--password-file", self.password_file]
        create_certificates(directory, client_name)
        self.password_file.write_text(f"{PASSWORD}\n")
        passwords = directory / "passwords"
        passwords.write_text("".join(f"{name}:{PASSWORD}\n" for name in ("shore", *usernames)))
        passwords.chmod(0o600)
        subprocess.run(["mosquitto_passwd", "-U", passwords], check=True)
        (directory / "acl").write_text(read_documented_block("pattern"))
        config = read_documented_block("listener").replace("8883", f"{self.port} {HOST}")
        config = re.sub("/(etc|var/lib)/mosquitto", str(directory), config)
        config += f"user {getpass.getuser()}\n"  # Root would become a user who cannot read these.
        if client_name:
            config += f"cafile {self.ca_file}\n"
            config += "require_certificate true\nuse_identity_as_username true\n"
        (directory / "mosquitto.conf").write_text(config)

    def start(self):
        log_path = self.directory / "mosquitto.log"
        with log_path.open("w") as log:
            command = [self._program, "-c", self.directory / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stderr=log)
        wait_until(lambda: " running" in log_path.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log_path.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def load_config(self):
        return load_broker_config(self.url, password_file=self.password_file, ca_file=self.ca_file)

    def create_connection(self, username, topic_filters=(), **options):
        config, client_id = self.load_config(), f"test-{username}"
        return MqttConnection(
            config, client_id, topic_filters, default_username=username, **options
        )


@contextmanager
def start_mosquitto(require_dependency, directory, usernames=("north-1",), client_name=None):
    """Each of `usernames`, and "shore", has PASSWORD. `client_name` requires a certificate."""
    broker = Mosquitto(require_dependency("mosquitto"), directory, usernames, client_name)
    broker.start()
    try:
        yield broker
    finally:
        broker.kill()

"""The object that the features of the shore service share."""

import time
import tomllib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from flask import Flask

from upcall.errors import UpcallError
from upcall_bridge.mqtt.broker_config import BrokerConfig
from upcall_bridge.shore.database.decoder import decode_pending
from upcall_bridge.shore.database.store import ShoreStore
from upcall_bridge.shore.payload import Payload
from upcall_train.shore.workers import Worker

SETTINGS_NAME = "settings.toml"


def read_settings(directory: Path) -> dict[str, Any]:
    path = directory / SETTINGS_NAME
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except ValueError as error:
        raise UpcallError(f"{path}: {error}") from error


class ShoreService:
    """Every route of `app` needs a login. `exit_stack` unwinds after the workers have stopped."""

    def __init__(
        self, store: ShoreStore, exit_stack: ExitStack, broker: BrokerConfig | None
    ) -> None:
        self.store, self.directory, self.exit_stack = store, store.directory, exit_stack
        self.broker = broker
        self.settings = read_settings(store.directory)
        self.app = Flask(__package__, static_url_path="/assets")
        self._decoder = Worker("decoder", self._decode_payloads, interval_s=10)
        self._workers: list[Worker] = []

    def add_worker(self, name: str, step: Callable[[], object], interval_s: float = 10) -> None:
        """Call `step` on its own thread: at start, on new data and at least every `interval_s`."""
        self._workers.append(Worker(name, step, interval_s))

    def start_workers(self) -> None:
        for worker in (*self._workers, self._decoder):
            worker.start()
            self.exit_stack.callback(worker.stop)

    def wake_workers(self) -> None:
        for worker in self._workers:
            worker.wake()

    def receive_payload(self, payload: Payload) -> None:
        """Return once `payload` is on the disk, or raise sqlite3.Error."""
        self.store.add_payloads(payload)
        self._decoder.wake()

    def _decode_payloads(self) -> None:
        if decode_pending(self.store):
            self.wake_workers()
            time.sleep(0.002)  # Locks are not fair: let a waiting post go before the next batch.
            self._decoder.wake()

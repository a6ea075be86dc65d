"""Assemble the shore service."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from upcall.util.file_lock import acquire_file_lock
from upcall_bridge.mqtt.broker_config import BrokerConfig
from upcall_bridge.shore.database.decoder import retry_invalid_payloads
from upcall_bridge.shore.database.store import ShoreStore
from upcall_train.shore.access import register_access
from upcall_train.shore.alerts.registration import register_alerts
from upcall_train.shore.command_delivery import register_command_delivery
from upcall_train.shore.fleet.pages import register_fleet
from upcall_train.shore.ingest import register_ingest
from upcall_train.shore.mqtt_subscriber import register_subscriber
from upcall_train.shore.service import ShoreService

type Feature = Callable[[ShoreService], object]

MAX_REQUEST_BYTES = 100_000
_CORE_FEATURES = register_access, register_ingest, register_command_delivery, register_subscriber
FEATURES: tuple[Feature, ...] = (register_fleet, register_alerts)


@contextmanager
def open_service(
    directory: Path, features: Sequence[Feature] = FEATURES, broker: BrokerConfig | None = None
) -> Iterator[ShoreService]:
    """Lock the store `directory`, creating it if necessary, and run the workers."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(
            acquire_file_lock(directory / "serve.lock", f"another process is serving {directory}")
        )
        service = ShoreService(stack.enter_context(ShoreStore(directory)), stack, broker)
        service.app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
        for register_feature in (*_CORE_FEATURES, *features):
            register_feature(service)
        retry_invalid_payloads(service.store)
        service.start_workers()
        yield service

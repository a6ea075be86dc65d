"""Check the configured destinations, without the queue."""

import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from upcall.errors import UpcallError
from upcall_train.shore.alerts.records import Alert, AlertKind, DeliveryError, Notification
from upcall_train.shore.alerts.settings import parse_alert_settings
from upcall_train.shore.service import SETTINGS_NAME, read_settings


def send_test_alerts(directory: Path) -> Iterator[tuple[str, str | None]]:
    """Yield each destination's name, and its error message if the attempt failed."""
    destinations = parse_alert_settings(read_settings(directory), directory).destinations
    if not destinations:
        raise UpcallError(
            f"{directory / SETTINGS_NAME} has no [alerts.email] or [alerts.webhooks.NAME] table"
        )
    alerts = {str(uuid.uuid4()): Alert(AlertKind.TEST, "", time.time())}
    for destination in destinations:
        try:
            destination.send_notification(Notification(str(uuid.uuid4()), time.time(), alerts))
        except DeliveryError as error:
            yield destination.name, str(error)
        else:
            yield destination.name, None

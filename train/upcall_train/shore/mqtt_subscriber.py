"""Receive messages and clips from a broker, and publish commands to it."""

import logging
import sqlite3
import time

from upcall_bridge.errors import LinkError
from upcall_bridge.mqtt.broker_config import BrokerConfig
from upcall_bridge.mqtt.connection import MqttConnection
from upcall_bridge.mqtt.topics import SHORE_TOPIC_FILTERS, TopicKind, build_topic
from upcall_bridge.shore.database.buoys import get_address
from upcall_bridge.shore.payload import Payload, Source
from upcall_train.shore.command_delivery import deliver_commands
from upcall_train.shore.service import ShoreService

logger = logging.getLogger(__name__)

CLIENT_ID = "upcall-shore"
_POLL_INTERVAL_S = 0.5
_RETRY_S = 1


def register_subscriber(service: ShoreService) -> None:
    if service.broker:
        subscriber = _Subscriber(service, service.broker)
        service.add_worker("mqtt", subscriber.poll_broker, interval_s=0)


class _Subscriber:
    def __init__(self, service: ShoreService, broker: BrokerConfig) -> None:
        self._service, self._broker = service, broker
        self._connection = MqttConnection(
            broker, CLIENT_ID, SHORE_TOPIC_FILTERS, default_username="shore"
        )
        service.exit_stack.callback(self._connection.close)
        self._next_attempt_s = 0.0
        self._last_status = ""

    def poll_broker(self) -> None:
        """Exchange messages for _POLL_INTERVAL_S."""
        if time.monotonic() < self._next_attempt_s:
            time.sleep(_POLL_INTERVAL_S)
            return
        try:
            self._receive_messages(time.monotonic() + _POLL_INTERVAL_S)
            senders = dict.fromkeys((Source.MQTT, Source.MQTT_CLIP), self._publish_command)
            deliver_commands(self._service.store, senders)
        except (LinkError, sqlite3.Error) as error:
            # After a reconnection the broker delivers again whatever was not acknowledged.
            self._connection.close()
            wait_s = error.wait_s if isinstance(error, LinkError) else 0
            self._next_attempt_s = time.monotonic() + max(wait_s, _RETRY_S)
            self._log_status(logging.WARNING, f"MQTT will be retried: {error}")

    def _receive_messages(self, deadline_s: float) -> None:
        while (timeout_s := deadline_s - time.monotonic()) > 0:
            if message := self._connection.receive_message(timeout_s):
                is_clip = message.topic.endswith(f"/{TopicKind.CLIP}")
                source = Source.MQTT_CLIP if is_clip else Source.MQTT
                payload = Payload(bytes(message.payload), source, message.topic)
                self._service.receive_payload(payload)
                self._connection.acknowledge_message(message)
        self._log_status(logging.INFO, f"Subscribed to {self._broker}")

    def _publish_command(self, command: sqlite3.Row) -> None:
        topic = build_topic(get_address(command), TopicKind.COMMAND)
        self._connection.publish(topic, command["data"])

    def _log_status(self, level: int, status: str) -> None:
        if status != self._last_status:
            logger.log(level, "%s", status)
            self._last_status = status

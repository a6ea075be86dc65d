"""An MQTT broker, for a buoy with cellular or Wi-Fi."""

import random
from collections.abc import Callable

from upcall_bridge.links.base import Link
from upcall_bridge.mqtt.broker_config import BrokerConfig
from upcall_bridge.mqtt.connection import MqttConnection
from upcall_bridge.mqtt.topics import TopicKind, build_topic, encode_name
from upcall_bridge.wire.records import Address

_MAX_BACKOFF_S = 10


class MqttLink(Link):
    """A message counts as sent on a successful PUBACK. `on_idle` is called during each wait."""

    max_failures_once = 3

    def __init__(
        self,
        config: BrokerConfig,
        get_address: Callable[[], Address],
        on_command: Callable[[bytes], None],
        on_idle: Callable[[], None],
    ) -> None:
        self._config, self._get_address = config, get_address
        self._on_command, self._on_idle = on_command, on_idle
        self._connection: MqttConnection | None = None
        self._topic, self._payload = "", b""

    def _connect(self) -> MqttConnection:
        address = self._get_address()
        topic = build_topic(address, TopicKind.MESSAGE)
        if not self._connection or topic != self._topic:  # The buoy may have been renamed.
            self.close()
            self._topic, name = topic, encode_name(address.name)
            self._connection = MqttConnection(
                self._config,
                f"upcall-{address.number:06x}-{name}",
                [build_topic(address, TopicKind.COMMAND)],
                default_username=name,
                on_idle=self._on_idle,
            )
        self._connection.connect()
        return self._connection

    def prepare_message(self, payload: bytes) -> None:
        self._connect()
        self._payload = payload

    def send_message(self) -> None:
        self._connect().publish(self._topic, self._payload)

    def receive_command(self) -> bool:
        connection = self._connect()
        if not (message := connection.receive_message()):
            return False
        self._on_command(bytes(message.payload))
        connection.acknowledge_message(message)
        return True

    def compute_backoff_s(self, failure_count: int) -> float:
        # The random factor keeps a fleet from reconnecting at the same moment.
        return min(2.0 ** min(failure_count, 4), _MAX_BACKOFF_S) * random.uniform(0.75, 1)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

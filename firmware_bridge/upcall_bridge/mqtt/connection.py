"""A blocking MQTT 5 connection. It has no thread, so it uses no CPU time between calls."""

import select
import ssl
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from upcall_bridge.errors import LinkError, RefusalError, SessionError
from upcall_bridge.mqtt.broker_config import BrokerConfig
from upcall_bridge.mqtt.clip_payload import MAX_CLIP_BYTES

KEEPALIVE_S = 60
_MIN_BYTES_PER_S = 1000  # Extends the timeout of a large payload.
_SESSION_NEVER_EXPIRES = 0xFFFF_FFFF
_MAX_UNACKNOWLEDGED = 20
_MAX_PACKET_BYTES = MAX_CLIP_BYTES + 1000
_NO_MATCHING_SUBSCRIBERS = 0x10
_CONNACK_ID = 0  # No packet has this identifier.
_IDLE_INTERVAL_S = 0.5


class MqttConnection:
    """Connects on demand. Any method but `close` may raise LinkError, and may be called again.

    With `topic_filters` the session is persistent: the broker queues messages for `client_id`
    until they are acknowledged. `default_username` is used if `config` has only a password.
    `on_idle` is called while a response is awaited. Use an instance from one thread only.
    """

    def __init__(
        self,
        config: BrokerConfig,
        client_id: str,
        topic_filters: Sequence[str] = (),
        *,
        default_username: str | None = None,
        timeout_s: float = 10,
        on_idle: Callable[[], None] = lambda: None,
    ) -> None:
        self._config, self._client_id, self._topic_filters = config, client_id, topic_filters
        self._username = config.username or (default_username if config.password else None)
        self._timeout_s, self._on_idle = timeout_s, on_idle
        self._client: Client | None = None
        self._responses: dict[int, list[ReasonCode]] = {}
        self._messages: deque[MQTTMessage] = deque()

    def connect(self) -> Client:
        """Connect and subscribe, unless that is done already."""
        if self._client:
            return self._client
        # A new client each time, because paho would resend the last one's unconfirmed messages.
        self._client = client = self._create_client()
        try:
            self._open_session(client)
        except BaseException:
            self.close()
            raise
        return client

    def publish(self, topic: str, payload: bytes) -> None:
        """Return once the broker has accepted `payload` for a subscriber.

        Raises SessionError if it did not. After any other LinkError the outcome is unknown.
        """
        client = self.connect()
        packet_id = client.publish(topic, payload, qos=1).mid
        (reason,) = self._wait_for_response(client, packet_id, "PUBACK", len(payload))
        if reason.is_failure:
            raise RefusalError(f"{self._config} refused the topic {topic}: {reason}")
        if reason.value == _NO_MATCHING_SUBSCRIBERS:  # The broker has discarded the message.
            raise SessionError(f"{self._config} has no subscriber to {topic}", maybe_billed=False)
        if self._topic_filters:
            # mosquitto acknowledges first and saves later. With autosave_on_changes, a SUBSCRIBE
            # makes it save, and it answers the next packet only after that.
            self._subscribe(client)
            self._subscribe(client)

    def receive_message(self, timeout_s: float = 0) -> MQTTMessage | None:
        """Return the next message, or None. Call it several times in each KEEPALIVE_S."""
        client, deadline_s = self.connect(), time.monotonic() + timeout_s
        while not self._messages:
            remaining_s = max(deadline_s - time.monotonic(), 0)
            if not self._process_socket(client, remaining_s) and time.monotonic() >= deadline_s:
                return None
        return self._messages.popleft()

    def acknowledge_message(self, message: MQTTMessage) -> None:
        """Call it once the last message received is stored. Otherwise it is delivered again."""
        if self._client:
            self._client.ack(message.mid, message.qos)

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.disconnect()
            if connection := client.socket():  # Still open if DISCONNECT could not be written.
                connection.close()
        self._responses.clear()
        self._messages.clear()

    def _create_client(self) -> Client:
        client = Client(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            protocol=MQTTProtocolVersion.MQTTv5,
            manual_ack=True,
        )
        client.connect_timeout = self._timeout_s
        if self._username:
            client.username_pw_set(self._username, self._config.password)
        if self._config.tls_context:
            client.tls_set_context(self._config.tls_context)
        responses, messages = self._responses, self._messages
        client.on_connect = lambda _c, _u, _f, code, _p: responses.update({_CONNACK_ID: [code]})
        client.on_publish = lambda _c, _u, mid, code, _p: responses.update({mid: [code]})
        client.on_subscribe = lambda _c, _u, mid, codes, _p: responses.update({mid: codes})
        client.on_message = lambda _c, _u, message: messages.append(message)
        return client

    def _open_session(self, client: Client) -> None:
        config, is_persistent = self._config, bool(self._topic_filters)
        properties: Any = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = _SESSION_NEVER_EXPIRES if is_persistent else 0
        properties.ReceiveMaximum = _MAX_UNACKNOWLEDGED
        properties.MaximumPacketSize = _MAX_PACKET_BYTES
        try:
            client.connect(
                config.host,
                config.port,
                KEEPALIVE_S,
                clean_start=not is_persistent,
                properties=properties,
            )
        except ssl.SSLCertVerificationError as error:
            text = f"{config} failed certificate verification: {error.verify_message.rstrip('.')}"
            raise RefusalError(text) from error
        except OSError as error:
            raise LinkError(f"{config} is unreachable: {error.strerror or error}") from error
        (reason,) = self._wait_for_response(client, _CONNACK_ID, "CONNACK")
        if reason.is_failure:
            raise RefusalError(f"{config} refused the connection: {reason}")
        if is_persistent:
            self._subscribe(client)

    def _subscribe(self, client: Client) -> None:
        _, packet_id = client.subscribe([(topic, 1) for topic in self._topic_filters])
        reasons = self._wait_for_response(client, packet_id, "SUBACK")
        for topic, reason in zip(self._topic_filters, reasons, strict=False):
            if reason.is_failure:
                raise RefusalError(f"{self._config} refused the subscription to {topic}: {reason}")

    def _wait_for_response(
        self, client: Client, packet_id: int | None, packet_name: str, payload_bytes: int = 0
    ) -> list[ReasonCode]:
        timeout_s = self._timeout_s + payload_bytes / _MIN_BYTES_PER_S
        deadline_s = time.monotonic() + timeout_s
        while packet_id is None or packet_id not in self._responses:
            if time.monotonic() > deadline_s:
                self.close()
                raise LinkError(f"{self._config} sent no {packet_name} within {timeout_s:.0f} s")
            if not self._process_socket(client, _IDLE_INTERVAL_S):
                self._on_idle()
        return self._responses.pop(packet_id)

    def _process_socket(self, client: Client, timeout_s: float) -> bool:
        """Run one iteration of paho's network loop. Return whether there was data to read."""
        if not (connection := client.socket()):
            self.close()
            raise LinkError(f"{self._config} closed the connection")
        is_buffered = isinstance(connection, ssl.SSLSocket) and connection.pending() > 0
        poller = select.poll()
        poller.register(connection, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
        events = poller.poll(0 if is_buffered else 1000 * timeout_s)
        is_readable = is_buffered or any(mask != select.POLLOUT for _, mask in events)
        if is_readable:
            client.loop_read()
        if client.want_write():
            client.loop_write()
        client.loop_misc()
        return is_readable or not client.socket()

"""Upload the detections' audio clips over MQTT, on a thread and a connection of their own."""

import logging
import threading
import time
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Self

from upcall.buoy.log.reader import Log
from upcall.buoy.state import State
from upcall.buoy.state_file import CorruptStateFileError, StateFileFormat
from upcall.errors import UpcallError
from upcall.util.utc import DAY_S, HOUR_S
from upcall_bridge.mqtt.broker_config import BrokerConfig
from upcall_bridge.mqtt.clip_payload import MAX_CLIP_BYTES, AudioClip, encode_clip
from upcall_bridge.mqtt.connection import MqttConnection
from upcall_bridge.mqtt.topics import TopicKind, build_topic, encode_name
from upcall_bridge.service.buoy_client import convert_to_pending
from upcall_bridge.wire.records import Address

MAX_BACKLOG_COUNT = 100
_RETRY_INTERVAL_S = 60

_logger = logging.getLogger(__name__)


@dataclass
class _Backlog:
    """`pending_ids` are detections of the log, and the last is sent first."""

    last_id: int = 0
    pending_ids: list[int] = field(default_factory=list)
    bytes_by_hour: dict[int, int] = field(default_factory=dict)

    def to_record(self) -> dict[str, Any]:
        return {
            "last_id": self.last_id,
            "pending_ids": self.pending_ids,
            "bytes_by_hour": self.bytes_by_hour,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        volumes = {int(hour): int(size) for hour, size in record["bytes_by_hour"].items()}
        return cls(int(record["last_id"]), list(map(int, record["pending_ids"])), volumes)

    def extend_to(self, last_id: int) -> None:
        if last_id < self.last_id:  # The log was replaced. The shore drops any duplicates.
            self.last_id, self.pending_ids = 0, []
        new_ids = range(self.last_id + 1, last_id + 1)[-MAX_BACKLOG_COUNT:]
        self.last_id, self.pending_ids = last_id, [*self.pending_ids, *new_ids][-MAX_BACKLOG_COUNT:]

    def count_daily_bytes(self, now_s: float) -> int:
        """Return the volume of the hours that overlap the last day, and discard the others."""
        first_hour = (now_s - DAY_S) // HOUR_S
        self.bytes_by_hour = {h: size for h, size in self.bytes_by_hour.items() if h >= first_hour}
        return sum(self.bytes_by_hour.values())

    def add_volume(self, now_s: float, byte_count: int) -> None:
        hour = int(now_s // HOUR_S)
        self.bytes_by_hour[hour] = self.bytes_by_hour.get(hour, 0) + byte_count


_BACKLOG_FILE = StateFileFormat[Any]("clips", _Backlog.from_record)


class ClipUploader:
    """Has a thread only while it uploads. `now_s` is on the bridge's monotonic clock."""

    def __init__(self, state: State, config: BrokerConfig) -> None:
        self._log, self._config = Log(state), config
        self._path = state.outbox.with_name("clips.json")
        try:
            self._backlog: _Backlog = _BACKLOG_FILE.read(self._path) or _Backlog()
        except CorruptStateFileError as error:
            _logger.warning("%s. The latest clips are sent again", error)
            self._backlog = _Backlog()
        self._thread: threading.Thread | None = None
        self._retry_s, self._last_warning = 0.0, ""
        self._saved_text, self._should_yield = repr(self._backlog), False

    def is_upload_due(self, last_id: int) -> bool:
        """`last_id` is that of the last detection whose message has been sent."""
        has_new_clips = last_id != self._backlog.last_id
        if self._thread and self._thread.is_alive():
            self._should_yield = has_new_clips  # So that the newest clip goes next.
            return False
        has_backlog = has_new_clips or bool(self._backlog.pending_ids)
        return has_backlog and time.monotonic() >= self._retry_s

    def start_upload(self, address: Address, last_id: int, now_s: float, daily_mb: float) -> None:
        self._backlog.extend_to(last_id)
        self._should_yield = False
        self._thread = threading.Thread(
            target=self._run_thread, args=(address, now_s, daily_mb), name="clips", daemon=True
        )
        self._thread.start()

    def wait_for_upload(self) -> None:
        if self._thread:
            self._thread.join()

    def _run_thread(self, address: Address, now_s: float, daily_mb: float) -> None:
        name = encode_name(address.name)
        client_id = f"upcall-clips-{address.number:06x}-{name}"
        try:
            with closing(MqttConnection(self._config, client_id, default_username=name)) as broker:
                try:
                    self._upload_backlog(broker, address, now_s, daily_mb)
                finally:
                    self._save_backlog()
            self._last_warning = ""
        except (UpcallError, OSError) as error:
            self._retry_s = time.monotonic() + _RETRY_INTERVAL_S
            if str(error) != self._last_warning:
                self._last_warning = str(error)
                _logger.warning("%s. Clips stay in the backlog", error)

    def _upload_backlog(
        self, broker: MqttConnection, address: Address, now_s: float, daily_mb: float
    ) -> None:
        backlog, pending_ids = self._backlog, self._backlog.pending_ids
        clock_offset_s = now_s - time.monotonic()
        while pending_ids and not self._should_yield:
            payload = self._build_payload(address, pending_ids[-1])
            now_s = time.monotonic() + clock_offset_s
            if payload and len(payload) <= min(MAX_CLIP_BYTES, daily_mb * 1e6):
                if backlog.count_daily_bytes(now_s) + len(payload) > daily_mb * 1e6:
                    raise UpcallError(f"daily_clip_mb = {daily_mb:g} is used up")
                broker.connect()
                # Charged first, as a failure may use the volume too, and moved to the end of the
                # queue, so that a clip that always fails does not block the others.
                backlog.add_volume(now_s, len(payload))
                pending_ids.insert(0, pending_ids.pop())
                self._save_backlog()
                broker.publish(build_topic(address, TopicKind.CLIP), payload)
                del pending_ids[0]
            else:
                pending_ids.pop()

    def _save_backlog(self) -> None:
        if (text := repr(self._backlog)) != self._saved_text:  # Retries must not wear the card.
            _BACKLOG_FILE.write(self._path, self._backlog.to_record())
            self._saved_text = text

    def _build_payload(self, address: Address, detection_id: int) -> bytes | None:
        detection, clip = self._log.read_detection(detection_id), self._log.clip(detection_id)
        if not detection or not clip:
            return None
        start_s = detection.at.utc_s + clip.start_s - detection.event.start_s
        event = convert_to_pending(detection).event
        return encode_clip(AudioClip(address, event, start_s, clip.flac))

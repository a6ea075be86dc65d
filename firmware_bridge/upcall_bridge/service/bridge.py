"""The bridge's process: it connects the state directory, the outbox and a link."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from upcall.buoy import control
from upcall.buoy.state import State
from upcall.buoy.status import query_runtime_status
from upcall.errors import UpcallError
from upcall.util.file_lock import acquire_file_lock
from upcall_bridge.errors import LinkError, PortError, RefusalError
from upcall_bridge.links.base import Link
from upcall_bridge.links.controller import Controller
from upcall_bridge.links.registry import CONTROLLER_BAUD, LINK_TYPES, MQTT
from upcall_bridge.links.serial_port import SerialPort
from upcall_bridge.service.budget import Charge, count_billing_units
from upcall_bridge.service.buoy_client import BuoyClient
from upcall_bridge.service.command_handler import handle_command
from upcall_bridge.service.outbox import Outbox
from upcall_bridge.service.outbox_file import open_outbox
from upcall_bridge.service.scheduler import MessageScheduler
from upcall_bridge.service.sender import MessageSender
from upcall_bridge.timer import Timer
from upcall_bridge.wire.frames import ControllerStatus

if TYPE_CHECKING:
    from upcall_bridge.mqtt.broker_config import BrokerConfig
    from upcall_bridge.service.clip_uploader import ClipUploader

logger = logging.getLogger(__name__)

_POLL_INTERVAL_S = 4
_APPLY_DELAY_S = 2  # For the run to apply a change, so that the reply shows it.
_CONTROLLER_REPEAT_S = 3  # A controller offers a command at least this often.
_MAX_BACKOFF_ONCE_S = 60
_MAX_SILENT_RETRY_S = 60  # Below this back-off, a repeated error is logged only once.


@dataclass(frozen=True)
class LinkConfig:
    link: str
    port: str = ""
    baud: int | None = None
    controller: str | None = None
    controller_baud: int = CONTROLLER_BAUD
    unbilled: bool = False
    broker: "BrokerConfig | None" = None

    def __post_init__(self) -> None:
        if not (link_type := LINK_TYPES.get(self.link)):
            raise UpcallError(f"link must be one of {', '.join(LINK_TYPES)}, got {self.link!r}")
        if self.link == MQTT:
            if self.port or self.baud or not self.broker:
                raise UpcallError("--link mqtt needs --url, and takes neither --port nor --baud")
        elif self.broker or not self.port:
            raise UpcallError(f"--link {self.link} needs --port, and takes no MQTT option")
        elif self.controller and (not link_type.create or self.controller == self.port):
            raise UpcallError("--controller names a second port, beside any link but serial")
        if self.unbilled and not link_type.may_be_unbilled:
            raise UpcallError(
                f"{self.link} is always billed: raise daily_budget_units in settings.toml"
            )


class Bridge:
    """Created by `open_bridge`. Both `run` and `run_once` may raise ShutdownRequested."""

    def __init__(
        self, client: BuoyClient, outbox: Outbox, config: LinkConfig, timer: Timer, stack: ExitStack
    ) -> None:
        self._client, self._outbox, self._timer, self._stack = client, outbox, timer, stack
        self._link_type = LINK_TYPES[config.link]
        self._controller: Controller | None = None
        self._clip_uploader: ClipUploader | None = None
        if config.controller:
            self._connect_controller(config.controller, config.controller_baud)
        self._link = self._connect_link(config)
        self._scheduler = MessageScheduler(
            client,
            outbox,
            is_billed=self._link_type.is_billed and not config.unbilled,
            read_controller=self._controller.read_status if self._controller else ControllerStatus,
        )
        self._sender = MessageSender(self._link, outbox, self._scheduler)

    def _connect_link(self, config: LinkConfig) -> Link:
        if config.broker:
            return self._connect_broker(config.broker)
        baud = config.baud or self._link_type.default_baud
        if not self._link_type.create:
            return self._connect_controller(config.port, baud)
        port = SerialPort(config.port, baud, self._timer, on_idle=lambda: self._serve_controller(0))
        return self._link_type.create(
            self._stack.enter_context(closing(port)), self._handle_billed_command
        )

    def _connect_broker(self, broker: "BrokerConfig") -> Link:
        # Imported here, so that the other links load neither paho nor ssl.
        from upcall_bridge.links.mqtt import MqttLink
        from upcall_bridge.service.clip_uploader import ClipUploader

        self._clip_uploader = ClipUploader(self._client.state, broker)
        link = MqttLink(
            broker,
            lambda: self._scheduler.get_address(),
            self._handle_command,
            lambda: self._serve_controller(0),
        )
        return self._stack.enter_context(closing(link))

    def _connect_controller(self, device: str, baud: int) -> Controller:
        port = self._stack.enter_context(closing(SerialPort(device, baud, self._timer)))
        self._controller = Controller(
            port, self._handle_command, lambda time_s: control.give_time(self._client.state, time_s)
        )
        return self._controller

    def _handle_command(self, data: bytes) -> None:
        state = self._client.state
        if handle_command(data, self._scheduler.get_address(), state, self._outbox):
            self._client.reload_settings()
            if query_runtime_status(state).running:  # The query makes the run read its files.
                time.sleep(_APPLY_DELAY_S)

    def _handle_billed_command(self, data: bytes) -> None:
        with self._outbox.transaction():
            self._outbox.add_charge(
                Charge(self._scheduler.get_now_s(), count_billing_units(len(data)))
            )
        self._handle_command(data)

    def _serve_controller(self, timeout_s: float) -> None:
        if self._controller:
            self._controller.serve(timeout_s)
        else:
            time.sleep(timeout_s)

    def _wait_idle(self, duration_s: float) -> None:
        deadline_s = time.monotonic() + self._timer.scale_duration(duration_s)
        while (remaining_s := deadline_s - time.monotonic()) > 0:
            self._serve_controller(remaining_s)

    def _send_due_messages(self, *, may_give_up: bool) -> None:
        failure_count, is_busy, last_error = 0, True, ""
        while is_busy:
            self._scheduler.enqueue_new_detections()
            try:
                # A command waits for the reply to the last one, so that each outcome is reported.
                is_busy = self._sender.send_next_message() or self._link.receive_command()
                failure_count, last_error = 0, ""
            except LinkError as error:
                failure_count += 1
                wait_s = max(self._link.compute_backoff_s(failure_count), error.wait_s)
                if may_give_up and (
                    wait_s > _MAX_BACKOFF_ONCE_S
                    or failure_count >= self._link.max_failures_once
                    or isinstance(error, PortError | RefusalError)
                ):
                    raise LinkError(f"{error}. What was not sent stays in the outbox") from error
                if str(error) != last_error or wait_s > _MAX_SILENT_RETRY_S:
                    logger.warning("%s. Trying again in %.0f s", error, wait_s)
                last_error = str(error)
                self._wait_idle(wait_s)

    def _start_clip_upload(self) -> None:
        """Call it only when no message is due, so that each clip follows its detection."""
        uploader, last_id = self._clip_uploader, self._outbox.state["log"]["last_id"]
        daily_mb, scheduler = self._client.settings.daily_clip_mb, self._scheduler
        if uploader and daily_mb and uploader.is_upload_due(last_id):
            uploader.start_upload(scheduler.get_address(), last_id, scheduler.get_now_s(), daily_mb)

    def _start_link(self, *, check_mailbox: bool) -> None:
        self._link.should_check_mailbox = check_mailbox and self._link_type.has_mailbox
        interval_hours = self._scheduler.get_budget().heartbeat_s / 3600
        logger.info(
            "Buoy %s, a heartbeat every %.3g h", self._scheduler.get_address(), interval_hours
        )
        if self._controller:
            self._controller.read_status()  # This sets the clock before any time is reported.

    def run_once(self, *, check_mailbox: bool = False) -> None:
        """Send what is pending, within the budget. Raises LinkError if the link stays down."""
        self._scheduler.flush_all = True
        self._start_link(check_mailbox=check_mailbox)
        self._send_due_messages(may_give_up=True)
        if check_mailbox and self._controller:
            self._wait_idle(_CONTROLLER_REPEAT_S)
            self._send_due_messages(may_give_up=True)
        if self._clip_uploader:
            self._start_clip_upload()
            self._clip_uploader.wait_for_upload()
        counts = self._outbox.count_pending(), len(self._outbox.list_queued_messages())
        if any(counts) or self._link.should_check_mailbox:
            logger.warning("The budget is used up: %d detections and %d messages wait", *counts)

    def run(self, *, check_mailbox: bool = False) -> None:
        """Send each message when it is due, until the process is stopped."""
        self._start_link(check_mailbox=check_mailbox)
        while True:
            self._send_due_messages(may_give_up=False)
            self._start_clip_upload()
            self._wait_idle(_POLL_INTERVAL_S)

    def shut_down(self) -> None:
        """End `upcall run`, and tell the controller once its log is closed."""
        if not control.shut_down(self._client.state):
            raise UpcallError("the controller asked for a shutdown, but `upcall run` did not stop")
        if self._controller:
            self._controller.report_halted()
        logger.info("Shut down at the controller's request")


@contextmanager
def open_bridge(state: State, config: LinkConfig, timer: Timer) -> Iterator[Bridge]:
    """Open a buoy's outbox and its link. Only one bridge can at a time."""
    error_message = f"a bridge is already running in {state.check_exists().directory}"
    with ExitStack() as stack:
        stack.enter_context(acquire_file_lock(state.outbox.with_name("lock"), error_message))
        client = BuoyClient(state)  # Before the outbox exists, so that a first start may refuse.
        yield Bridge(client, stack.enter_context(open_outbox(state)), config, timer, stack)


def wait_for_state(state: State) -> None:
    """At the first boot the bridge may start before `upcall run` has created the directory."""
    if not state.exists():
        logger.info("Waiting for `upcall run %s` to start", state.directory)
    while not state.exists():
        time.sleep(0.5)

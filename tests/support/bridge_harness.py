"""A scheduler and a sender on a simulated clock, with a real log and outbox."""

from contextlib import ExitStack, contextmanager, suppress

from tests.support.bridge import make_detections, write_log
from tests.support.messages import NOON_S
from upcall.buoy import clock
from upcall.util.utc import DAY_S
from upcall_bridge.errors import LinkError, SessionError
from upcall_bridge.links.base import Link
from upcall_bridge.service.budget import count_billing_units
from upcall_bridge.service.buoy_client import BuoyClient
from upcall_bridge.service.outbox_file import open_outbox
from upcall_bridge.service.scheduler import MessageScheduler
from upcall_bridge.service.sender import MessageSender
from upcall_bridge.wire import messages


class BridgeHarness(Link):
    """A simulated clock, and a link that records its payloads and charges."""

    def __init__(self, state, stack):
        self.state, self.stack, self.path = state, stack, state.outbox
        self.now_s = self.booted_s = self.clock_error_s = 0
        self.is_link_down, self.should_drop, self.charges, self.received = (
            False,
            lambda: False,
            [],
            {},
        )

    def restart(self, flush_all=False, billed=True):
        self.stack.close()
        self.outbox = self.stack.enter_context(open_outbox(self.state))
        self.scheduler = MessageScheduler(BuoyClient(self.state), self.outbox, is_billed=billed)
        self.scheduler.flush_all = flush_all
        self.sender = MessageSender(self, self.outbox, self.scheduler)

    def prepare_message(self, payload):
        self.payload = payload

    def send_message(self):
        if self.is_link_down:
            raise SessionError("no network", maybe_billed=False)
        self.charges.append((self.now_s, count_billing_units(len(self.payload))))
        self.received.setdefault(self.payload, self.now_s)
        if self.should_drop():
            raise SessionError("dropped, though it arrived", maybe_billed=True)

    def advance_time(self, seconds=0, scores=()):
        self.now_s += seconds
        if scores:
            write_log(self.state, *make_detections(scores, NOON_S + self.now_s))
        self.scheduler.enqueue_new_detections()
        with suppress(LinkError):
            while self.sender.send_next_message():
                pass

    def list_messages(self):
        return [messages.decode_message(payload) for payload in self.received]

    def list_scores(self):
        return [event.score for message in self.list_messages() for event in message.detections]

    def count_tallied(self):
        return sum(tally.count for message in self.list_messages() for tally in message.tallies)

    def list_heartbeats(self):
        return [message.heartbeat for message in self.list_messages() if message.heartbeat]

    def compute_max_daily_units(self):
        return max(
            sum(n for t, n in self.charges if 0 <= t - start < DAY_S) for start, _ in self.charges
        )


@contextmanager
def start_harness(state, monkeypatch):
    def read_offset(_):
        return clock.ClockOffset(NOON_S + harness.booted_s + harness.clock_error_s, True)

    monkeypatch.setattr(clock, "get_uptime_s", lambda: harness.now_s - harness.booted_s)
    monkeypatch.setattr(clock, "get_boot_id", lambda: str(harness.booted_s))
    monkeypatch.setattr(clock, "read_offset", read_offset)
    with ExitStack() as stack:
        harness = BridgeHarness(state, stack)
        harness.restart()
        yield harness

"""Move messages from the outbox over a link, so that a crash at any moment loses none.

A send is charged and recorded before it starts. If its outcome is never seen, the link is asked
for it before anything else is sent.
"""

import logging

from upcall_bridge.errors import SessionError
from upcall_bridge.links.base import Link
from upcall_bridge.service.budget import Charge
from upcall_bridge.service.outbox import Outbox, QueuedMessage
from upcall_bridge.service.scheduler import MessageScheduler

logger = logging.getLogger(__name__)


class MessageSender:
    def __init__(self, link: Link, outbox: Outbox, scheduler: MessageScheduler) -> None:
        self._link, self._outbox, self._scheduler = link, outbox, scheduler
        self._are_buffers_clear = False

    def send_next_message(self) -> bool:
        """Send one message, or return False if none is due. Raises LinkError."""
        link = self._link
        if (counter := self._outbox.state["send"]["session_counter"]) is not None:
            if was_delivered := link.was_delivered(counter):
                link.should_check_mailbox = False  # That session checked the mailbox too.
            self._record_outcome(was_delivered=was_delivered)
        if not self._are_buffers_clear:
            link.process_buffers()
        self._are_buffers_clear = True
        if not (
            due := self._scheduler.select_next_message(check_mailbox=link.should_check_mailbox)
        ):
            return False
        self._send_message(*due)
        return True

    def _send_message(self, message: QueuedMessage, charge: Charge) -> None:
        counter = self._link.prepare_message(message.payload)
        self._are_buffers_clear = False
        with self._outbox.transaction() as state:
            state["send"] = {"sequence": message.sequence, "session_counter": counter}
            charge_id = self._outbox.add_charge(charge)
        try:
            self._link.send_message()
        except SessionError as error:
            with self._outbox.transaction() as state:
                state["send"]["session_counter"] = None
                if error.maybe_billed:
                    state["schedule"]["is_urgent"] = False  # Or retries could spend the budget.
                else:
                    self._outbox.refund_charge(charge_id)
            raise
        self._record_outcome(was_delivered=True)

    def _record_outcome(self, *, was_delivered: bool) -> None:
        with self._outbox.transaction() as state:
            state["send"]["session_counter"], sequence = None, state["send"]["sequence"]
            if was_delivered:
                self._scheduler.confirm_delivery(sequence)
        if was_delivered:
            logger.info(f"Sent message {sequence}" if sequence else "Checked the mailbox")

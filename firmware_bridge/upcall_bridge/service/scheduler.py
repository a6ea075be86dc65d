"""Decide what to send now: the first call at once, later ones in batches, heartbeats always.

Evidence is sent only when nothing else is due.
"""

import sqlite3
from collections.abc import Callable
from dataclasses import replace
from itertools import batched

from upcall.buoy.log.database import LogError
from upcall.buoy.log.records import Fault
from upcall.util.sqlite import is_corruption_error
from upcall_bridge.service import evidence_queue, message_builder
from upcall_bridge.service.budget import (
    MAX_MESSAGE_UNITS,
    Budget,
    Charge,
    RemainingBudget,
    count_billing_units,
)
from upcall_bridge.service.buoy_client import BuoyClient
from upcall_bridge.service.heartbeat import consume_heartbeat
from upcall_bridge.service.log_import import import_rows, rewind_cursor
from upcall_bridge.service.message_builder import SMALL_MESSAGE_UNITS
from upcall_bridge.service.outbox import Outbox, QueuedMessage
from upcall_bridge.wire.frames import ControllerStatus
from upcall_bridge.wire.record_codecs import DETECTION_BYTES
from upcall_bridge.wire.records import NAME_BYTES, Address, Message, truncate_utf8

MAILBOX_CHECK = QueuedMessage(0, False, b"")
_FULL_MESSAGE_DETECTIONS = 19  # One more than a message holds.
_UNLIMITED = RemainingBudget(10**9, 10**9, 10**9)
_IMPORT_BATCH_ROWS = 5000


class MessageScheduler:
    """While `flush_all` is set, nothing waits for its batch and the allowance is not paced.

    `read_controller` returns the controller's readings, or None if it is silent.
    """

    def __init__(
        self,
        client: BuoyClient,
        outbox: Outbox,
        *,
        is_billed: bool = True,
        read_controller: Callable[[], ControllerStatus | None] = ControllerStatus,
    ) -> None:
        self.flush_all = False
        self._client, self._outbox = client, outbox
        self._is_billed, self._read_controller = is_billed, read_controller

    def get_address(self) -> Address:
        name = truncate_utf8(self._client.settings.name, NAME_BYTES)
        return Address(name, self._outbox.state["identity"]["number"])

    def get_budget(self) -> Budget:
        settings = self._client.settings
        daily_units = settings.daily_budget_units if self._is_billed else _UNLIMITED.allowance
        return Budget(
            daily_units, settings.heartbeat_hours, self._outbox.state["heartbeat"]["units"]
        )

    def get_now_s(self) -> float:
        return self._client.get_monotonic_time_s(self._outbox.state["clock"])

    def _compute_remaining(self, now_s: float) -> RemainingBudget:
        if not self._is_billed:
            return _UNLIMITED
        remaining = self.get_budget().compute_remaining(self._outbox.list_charges(now_s), now_s)
        if self.flush_all:
            return remaining._replace(paced=remaining.allowance)
        if self._outbox.state["schedule"]["is_urgent"]:
            paced = min(max(remaining.paced, SMALL_MESSAGE_UNITS), remaining.allowance)
            return remaining._replace(paced=paced)
        return remaining

    def enqueue_new_detections(self) -> None:
        """Copy the log's new detections into the outbox, and schedule them."""
        client, outbox = self._client, self._outbox
        client.reload_settings()
        if not client.should_poll_log():
            return
        try:
            rows, is_rewound = client.read_rows_after(outbox.state["log"])
            if is_rewound:
                with outbox.transaction():
                    rewind_cursor(outbox)
            for batch in batched(rows, _IMPORT_BATCH_ROWS, strict=False):
                with outbox.transaction():
                    if labels := import_rows(outbox, batch, self._is_quiet):
                        self._schedule_detections(labels)
        except LogError as error:
            client.record_error(Fault.LOG_CORRUPT, str(error))
        except sqlite3.OperationalError as error:
            if is_corruption_error(error):
                raise
            # The detections wait in the log, and heartbeats continue.
            client.record_error(Fault.DISK_FULL, f"{client.state.outbox}: {error}")
        else:
            client.record_error(Fault.LOG_CORRUPT, "")
            client.record_error(Fault.DISK_FULL, "")

    def _is_quiet(self, label: str) -> bool:
        last_s = self._outbox.state["schedule"]["last_detection_s_by_label"].get(label)
        quiet_s = 60 * self._client.settings.quiet_minutes
        return last_s is None or self.get_now_s() - last_s >= quiet_s

    def _schedule_detections(self, labels: set[str]) -> None:
        now_s, settings = self.get_now_s(), self._client.settings
        schedule, has_first_call = self._outbox.state["schedule"], any(map(self._is_quiet, labels))
        schedule["last_detection_s_by_label"].update(dict.fromkeys(labels, now_s))
        if has_first_call:
            schedule["is_urgent"], schedule["due_s"] = True, now_s
        elif not self._is_billed or self._outbox.count_pending() >= _FULL_MESSAGE_DETECTIONS:
            schedule["due_s"] = now_s
        elif schedule["due_s"] is None:
            schedule["due_s"] = now_s + 60 * settings.batch_minutes

    def select_next_message(
        self, *, check_mailbox: bool = False
    ) -> tuple[QueuedMessage, Charge] | None:
        """Return the message to send now and its cost, if one is both due and affordable."""
        now_s, state, budget = self.get_now_s(), self._outbox.state, self.get_budget()
        queued = self._outbox.list_queued_messages()
        due_s, confirmed_s = state["schedule"]["due_s"], state["heartbeat"]["confirmed_s"]
        are_detections_due = due_s is not None and (self.flush_all or due_s <= now_s)
        is_heartbeat_due = confirmed_s is None or now_s - confirmed_s >= budget.heartbeat_s
        has_new_fault = self._client.faults & ~Fault(state["heartbeat"]["reported_faults"])
        is_heartbeat_requested = state["heartbeat"]["is_requested"] or bool(has_new_fault)
        is_other_due = are_detections_due or is_heartbeat_due or is_heartbeat_requested
        if not (queued or is_other_due or check_mailbox or self._outbox.has_evidence_requests()):
            return None
        remaining = self._compute_remaining(now_s)

        if message := self._select_detection_message(queued, remaining, is_due=are_detections_due):
            return message, Charge(now_s, _get_cost(message))

        # Only a scheduled heartbeat may draw on the reserve.
        from_reserve = is_heartbeat_due and remaining.reserve >= budget.heartbeat_units
        if from_reserve or remaining.paced >= budget.heartbeat_units:
            available = remaining.reserve if from_reserve else remaining.paced
            message = next(
                (m for m in queued if m.is_heartbeat and _get_cost(m) <= available), None
            )
            if message is None and (is_heartbeat_due or is_heartbeat_requested):
                message = self._enqueue_heartbeat(min(available, budget.max_heartbeat_units))
            if message:
                return message, Charge(self.get_now_s(), _get_cost(message), from_reserve)
        if not is_other_due and (message := self._select_evidence_message(queued, remaining)):
            return message, Charge(now_s, _get_cost(message), is_evidence=True)
        if check_mailbox and remaining.paced >= _get_cost(MAILBOX_CHECK):
            return MAILBOX_CHECK, Charge(now_s, _get_cost(MAILBOX_CHECK))
        return None

    def _select_detection_message(
        self, queued: list[QueuedMessage], remaining: RemainingBudget, *, is_due: bool
    ) -> QueuedMessage | None:
        outbox, budget = self._outbox, self.get_budget()
        # Pacing never saves up more than a burst, so a larger message goes once it has.
        limit = remaining.allowance if remaining.paced >= budget.burst else remaining.paced
        # A message that was queued under a larger budget waits until the budget is raised again.
        waiting = [m for m in queued if m.has_detections and _get_cost(m) <= budget.allowance]
        if message := next((each for each in waiting if _get_cost(each) <= limit), None):
            return message
        # Only a first call overtakes a message that waits for the budget.
        is_first_call_due = outbox.state["schedule"]["is_urgent"] and outbox.count_first_calls()
        if is_due and (not waiting or is_first_call_due):
            return self._enqueue_detection_message(remaining, budget)
        return None

    def _select_evidence_message(
        self, queued: list[QueuedMessage], remaining: RemainingBudget
    ) -> QueuedMessage | None:
        budget = self.get_budget()
        if not queued:
            log, empty = self._client.log, self._create_empty_message()
            return evidence_queue.enqueue_evidence(log, self._outbox, empty, budget, remaining)
        is_affordable = budget.can_afford_evidence(remaining, is_commanded=True)
        return queued[0] if is_affordable and all(each.is_evidence for each in queued) else None

    def confirm_delivery(self, sequence: int) -> None:
        """Remove a message that was delivered. Call it within a transaction."""
        state = self._outbox.state
        for message in self._outbox.list_queued_messages():
            if message.sequence == sequence:
                self._outbox.remove_message(sequence)
                if message.is_heartbeat:
                    state["heartbeat"]["confirmed_s"] = state["heartbeat"]["built_s"]
                elif message.has_detections:
                    state["schedule"]["is_urgent"] &= self._outbox.count_first_calls() > 0

    def _create_empty_message(self) -> Message:
        identity = self._outbox.state["identity"]
        return Message(self.get_address(), identity["sequence"] + 1, instance=identity["instance"])

    def _enqueue_detection_message(
        self, remaining: RemainingBudget, budget: Budget
    ) -> QueuedMessage | None:
        outbox = self._outbox
        # Large messages carry the most per unit, so in a flood it pays to save up for one.
        is_immediate = self.flush_all or outbox.state["schedule"]["is_urgent"]
        min_units = 1 if is_immediate else min(max(budget.burst, 1), MAX_MESSAGE_UNITS)
        required_units = count_billing_units(NAME_BYTES + outbox.count_pending() * DETECTION_BYTES)
        if remaining.paced < min(min_units, required_units):
            return None
        # A dropped session may be billed, so leave enough to send the message again.
        units = min(
            MAX_MESSAGE_UNITS,
            remaining.paced,
            max(remaining.allowance // 2, SMALL_MESSAGE_UNITS + 1),
        )
        keep_count = None
        if remaining.paced - units < max(min_units, SMALL_MESSAGE_UNITS):  # The last for now.
            # Evidence may delay a detection, but is no reason to tally one.
            future_units = remaining.allowance + remaining.evidence_units - units
            keep_count = message_builder.compute_capacity(future_units)
        best = outbox.list_pending(
            message_builder.compute_max_count(units), by_score=self._is_billed
        )
        candidates = list(map(self._client.correct_time, best))
        with outbox.transaction() as state:
            message = message_builder.enqueue_detections(
                outbox, self._create_empty_message(), candidates, units, keep_count
            )
            for first in (each for each in candidates if each.is_first):
                is_sent = message and not outbox.has_pending(first.id)
                if is_sent and self._client.settings.sends_evidence_for(first.event.label):
                    evidence_queue.add_automatic_request(state, first)
            if not outbox.count_pending():
                state["schedule"]["due_s"] = None
        return message

    def _enqueue_heartbeat(self, max_units: int) -> QueuedMessage:
        controller = self._read_controller()  # First, because it may set the clock.
        now_s, outbox = self.get_now_s(), self._outbox
        with outbox.transaction() as state:
            heartbeat, is_trusted = consume_heartbeat(self._client, state, controller, now_s)
            spent_units = sum(charge.units for charge in outbox.list_charges(now_s))
            message = replace(
                self._create_empty_message(),
                heartbeat=replace(heartbeat, spent_units=spent_units),
                clock_unset=not is_trusted,
            )
            state["heartbeat"]["units"] = message_builder.count_message_units(message)
            keep_count = None
            if self._is_billed:
                keep_count = message_builder.compute_capacity(self.get_budget().allowance)
            return message_builder.enqueue_heartbeat(outbox, message, max_units, keep_count)


def _get_cost(message: QueuedMessage) -> int:
    return count_billing_units(len(message.payload))

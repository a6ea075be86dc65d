"""The detections whose evidence is to be sent, and the messages that carry it."""

import logging
from dataclasses import replace

from upcall.buoy.log.reader import Log
from upcall.errors import UpcallError
from upcall.util.utc import format_unix_time
from upcall_bridge.service.budget import Budget, RemainingBudget
from upcall_bridge.service.buoy_client import BuoyClient, convert_to_pending
from upcall_bridge.service.outbox import Outbox, PendingDetection, QueuedMessage
from upcall_bridge.service.outbox_state import EvidenceRequest, OutboxState
from upcall_bridge.wire.commands import Command
from upcall_bridge.wire.messages import count_free_evidence_bytes
from upcall_bridge.wire.records import Message

MAX_REQUEST_COUNT = 16  # Of each kind: commanded and automatic.
_TIME_TOLERANCE_S = 1

_logger = logging.getLogger(__name__)


def _create_request(detection: PendingDetection) -> EvidenceRequest:
    start_s = detection.event.start_s
    return {"log_id": detection.log_id, "run_key": detection.run_key, "start_s": start_s}


def add_automatic_request(state: OutboxState, detection: PendingDetection) -> None:
    """Request evidence of a first call, in place of the oldest request if there are too many."""
    requests = state["evidence"]["automatic"]
    requests[:] = [*requests, _create_request(detection)][-MAX_REQUEST_COUNT:]


def add_commanded_request(client: BuoyClient, outbox: Outbox, command: Command) -> None:
    """Request evidence of the detection nearest to `command.start_s`, or raise UpcallError."""
    if client.settings.evidence is False:
        raise UpcallError("evidence is false in settings.toml")
    span_s = command.start_s - _TIME_TOLERANCE_S, command.start_s + _TIME_TOLERANCE_S
    matches = [
        detection
        for detection in client.log.read_detections_between(*span_s)
        if command.label in ("", detection.event.label)
        and command.channel in (0, detection.event.channel)
    ]
    if not matches:
        raise UpcallError(
            f"no matching detection starts within {_TIME_TOLERANCE_S} s of {command.start_s:.2f}"
        )
    detection = min(matches, key=lambda match: abs(match.at.utc_s - command.start_s))
    if not client.log.clip(detection.id):
        raise UpcallError(f"detection {detection.id} has no clip")
    request = _create_request(convert_to_pending(detection))
    with outbox.transaction() as state:
        if request not in (requests := state["evidence"]["commanded"]):
            if len(requests) >= MAX_REQUEST_COUNT:
                raise UpcallError(f"{MAX_REQUEST_COUNT} evidence commands are already waiting")
            requests.append(request)


def enqueue_evidence(
    log: Log, outbox: Outbox, empty: Message, budget: Budget, remaining: RemainingBudget
) -> QueuedMessage | None:
    """Queue the oldest commanded evidence, or else the newest automatic one, if it is affordable.

    A command waits for the budget. Automatic requests do not, or they would cost a later call
    its evidence.
    """
    while outbox.has_evidence_requests():
        is_commanded = bool(outbox.state["evidence"]["commanded"])
        if not budget.can_afford_evidence(remaining, is_commanded=is_commanded):
            if outbox.state["evidence"]["automatic"]:
                with outbox.transaction() as state:
                    state["evidence"]["automatic"].clear()
            return None
        with outbox.transaction() as state:
            requests = state["evidence"]
            request = requests["commanded"].pop(0) if is_commanded else requests["automatic"].pop()
            try:
                return outbox.enqueue_message(_build_message(log, request, empty))
            except UpcallError as error:
                _logger.warning(
                    "No evidence for %s: %s", format_unix_time(request["start_s"]), error
                )
    return None


def _build_message(log: Log, request: EvidenceRequest, empty: Message) -> Message:
    detection = log.read_detection(request["log_id"])
    if not detection or detection.at.run_key != request["run_key"]:
        raise UpcallError("the detection is no longer in the log")
    if not (clip := log.clip(detection.id)):
        raise UpcallError("the detection has no clip")
    from upcall_bridge.service.evidence_encoder import encode_clip  # Loads NumPy and soundfile.

    max_bytes = count_free_evidence_bytes(empty, detection.event.label)
    evidence = encode_clip(clip, detection.event, max_bytes)
    # The time is the one that was sent, even if the log has been corrected since.
    evidence = replace(evidence, start_s=request["start_s"])
    return replace(empty, evidence=evidence, clock_unset=not detection.at.trusted)

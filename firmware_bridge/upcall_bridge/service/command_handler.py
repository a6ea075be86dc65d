"""Execute commands from the shore."""

import logging

from upcall.buoy import control
from upcall.buoy.model_store import history
from upcall.buoy.settings import change_settings
from upcall.buoy.state import State
from upcall.errors import UpcallError
from upcall_bridge.service.buoy_client import BuoyClient
from upcall_bridge.service.evidence_queue import add_commanded_request
from upcall_bridge.service.outbox import Outbox
from upcall_bridge.wire import commands
from upcall_bridge.wire.commands import Action, Command
from upcall_bridge.wire.records import Address, Outcome

logger = logging.getLogger(__name__)

# Bounded, so that a copy made under a wrong clock does not refuse commands for years.
_MAX_REPLAY_AGE_MS = 400 * 86_400_000


def handle_command(data: bytes, address: Address, state: State, outbox: Outbox) -> bool:
    """Execute a command and request a heartbeat in reply. Log anything else, and return False."""
    try:
        command = commands.verify_command(data, address, outbox.state["command"]["number"])
        # A copy cannot know what its original has obeyed. By default a number is a Unix time.
        if 0 <= outbox.state["identity"]["copied_ms"] - command.number < _MAX_REPLAY_AGE_MS:
            raise UpcallError("it was made before this state was copied or restored: make it again")
    except UpcallError as error:
        logger.warning("Ignored %d bytes from the shore: %s", len(data), error)
        return False
    # The number is stored first: a rollback that a crash interrupts must not be done twice.
    with outbox.transaction() as stored:
        stored["command"] = {"number": command.number, "outcome": Outcome.INTERRUPTED}
        stored["heartbeat"]["is_requested"] = True
    name = f"Command {command.number} ({command.action.name.lower()})"
    try:
        _execute_command(command, state, outbox)
        outcome = Outcome.DONE
        logger.info("%s is done", name)
    except (UpcallError, OSError) as error:
        outcome = Outcome.FAILED
        logger.warning("%s failed: %s", name, error)
    with outbox.transaction() as stored:
        stored["command"]["outcome"] = outcome
    return True


def _execute_command(command: Command, state: State, outbox: Outbox) -> None:
    match command.action:
        case Action.THRESHOLD:
            control.set_threshold(state, command.threshold, command.label or None)
        case Action.DUTY:
            control.set_duty_cycle(state, command.listen_s, command.period_s)
        case Action.BUDGET:
            change_settings(state, daily_budget_units=command.budget_units)
        case Action.ROLLBACK:
            history.roll_back_models(state)
        case Action.EVIDENCE:
            add_commanded_request(BuoyClient(state), outbox, command)
        case Action.STATUS:
            pass  # The reply is all that is asked for.

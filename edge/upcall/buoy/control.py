"""Control a buoy from another process. A running buoy applies each change within 5 s."""

import os
import signal
import time
from contextlib import suppress

from upcall.buoy.clock import give_time as give_time
from upcall.buoy.model_store.history import read_installed_thresholds
from upcall.buoy.settings import change_settings, load_usable_settings
from upcall.buoy.state import State
from upcall.buoy.status import query_runtime_pid
from upcall.errors import UpcallError


def set_threshold(state: State, threshold: float | None, label: str | None = None) -> None:
    """Set the threshold of every class, or of one. None restores the model's own."""
    if label is None:
        change_settings(state, threshold=threshold)
        return
    previous = load_usable_settings(state)[0].thresholds_by_label
    model_thresholds = read_installed_thresholds(state)
    is_removal = threshold is None and label in previous
    if label not in model_thresholds and not is_removal:
        raise UpcallError(f"no installed class is {label!r}, only {', '.join(model_thresholds)}")
    table = {key: value for key, value in previous.items() if key != label}
    if threshold is not None:
        table[label] = threshold
    change_settings(state, threshold=table or None)


def set_duty_cycle(state: State, listen_s: float, period_s: float) -> None:
    """Listen for `listen_s` in every `period_s`, which is always if they are equal."""
    if listen_s == period_s:
        change_settings(state, listen_s=None, period_s=None)
    else:
        change_settings(state, listen_s=listen_s, period_s=period_s)


def shut_down(state: State, timeout_s: float = 30) -> bool:
    """End the run cleanly. Return True once its log is closed and the power may be cut."""
    deadline_s, is_signalled = time.monotonic() + timeout_s, False
    while state.is_running():
        if not is_signalled and (pid := query_runtime_pid(state)):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
            is_signalled = True
        if time.monotonic() > deadline_s:
            return False
        time.sleep(0.05)
    return True
